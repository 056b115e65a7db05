#include "tests/faults/injection.h"

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <limits>
#include <new>
#include <optional>

#include "twingrad/core/runtime/memory.h"

namespace twingrad {
namespace {

constinit thread_local std::optional<Fault> armed;
constinit thread_local std::int64_t chances_left = 0;
constinit std::atomic<std::int64_t> blocks{0};

bool strikes(Fault chance) {
  const bool any_memory = armed == Fault::kAllMemory && chance != Fault::kCallback;
  if (!any_memory && (armed != chance || chance == Fault::kPool)) return false;
  --chances_left;
  return any_memory ? chances_left < 0 : chances_left == -1;
}

void* new_block(std::size_t bytes) noexcept {
  if (strikes(Fault::kNew)) return nullptr;
  ++blocks;
  return std::malloc(std::max<std::size_t>(bytes, 1));
}

void* new_block_or_throw(std::size_t bytes) {
  void* const block = new_block(bytes);
  if (block == nullptr) throw std::bad_alloc();
  return block;
}

void delete_block(void* block) noexcept {
  if (block != nullptr) --blocks;
  std::free(block);
}

}  // namespace

Injection::Injection(Fault fault, std::int64_t after) {
  armed = fault;
  chances_left = after;
  const MemoryStats stats = memory_stats();
  if (fault == Fault::kPool)
    set_memory_limit(stats.allocated_bytes + stats.cached_bytes + 64 * after);
}
Injection::~Injection() {
  armed.reset();
  set_memory_limit(std::numeric_limits<std::int64_t>::max());
}
bool Injection::struck() { return chances_left < 0; }

void maybe_throw() {
  if (strikes(Fault::kCallback)) throw Injected();
}

std::int64_t live_blocks() { return blocks; }

}  // namespace twingrad

extern "C" int posix_memalign(void** memptr, std::size_t alignment, std::size_t size) noexcept {
  if (twingrad::strikes(twingrad::Fault::kPool)) return ENOMEM;
  *memptr = std::aligned_alloc(alignment, (size + alignment - 1) / alignment * alignment);
  return *memptr != nullptr ? 0 : ENOMEM;
}

// The sanitizer has its own of each form, so that none falls back on the plain one.
void* operator new(std::size_t bytes) { return twingrad::new_block_or_throw(bytes); }
void* operator new[](std::size_t bytes) { return twingrad::new_block_or_throw(bytes); }
void* operator new(std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return twingrad::new_block(bytes);
}
void* operator new[](std::size_t bytes, const std::nothrow_t& /*tag*/) noexcept {
  return twingrad::new_block(bytes);
}
void operator delete(void* block) noexcept { twingrad::delete_block(block); }
void operator delete[](void* block) noexcept { twingrad::delete_block(block); }
void operator delete(void* block, std::size_t /*bytes*/) noexcept { twingrad::delete_block(block); }
void operator delete[](void* block, std::size_t /*bytes*/) noexcept {
  twingrad::delete_block(block);
}
