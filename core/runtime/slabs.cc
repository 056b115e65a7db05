#include "twingrad/core/runtime/slabs.h"

#include <new>

namespace twingrad::detail {
namespace {

constexpr std::int64_t kCacheLine = 64;

// A gap keeps operands of one size out of each other's cache sets, and shows the sanitizer an
// overrun.
constexpr std::int64_t stride_of(std::int64_t block_bytes) {
#ifndef ABSL_HAVE_ADDRESS_SANITIZER
  if (block_bytes < 1024) return block_bytes;
#endif
  return block_bytes + kCacheLine;
}

}  // namespace

// It lies in the slab's first cache line.
struct Slabs::Slab {
  bool is_full() const { return blocks_out == capacity; }

  std::int64_t capacity;
  std::int64_t blocks_out = 0;
  FreeList returned{};  // While this is empty, the blocks that are out are the first ones.
  Slab* previous = nullptr;
  Slab* next = nullptr;
};

void Slabs::add(void* memory, std::int64_t block_bytes) {
  static_assert(sizeof(Slab) <= kCacheLine);
  ASAN_POISON_MEMORY_REGION(memory, kSlabBytes);
  ASAN_UNPOISON_MEMORY_REGION(memory, sizeof(Slab));
  open(new (memory) Slab{.capacity = (kSlabBytes - kCacheLine) / stride_of(block_bytes)});
}

void* Slabs::take(std::int64_t block_bytes) {
  Slab* const slab = open_;
  void* const block = slab->returned.empty() ? reinterpret_cast<std::byte*>(slab) + kCacheLine +
                                                   slab->blocks_out * stride_of(block_bytes)
                                             : slab->returned.pop(0);
  ASAN_UNPOISON_MEMORY_REGION(block, sizeof(void*));
  ++slab->blocks_out;
  if (slab->is_full()) close(slab);
  return block;
}

void* Slabs::give_back(void* block, std::int64_t block_bytes) {
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(block) % kSlabBytes;
  auto* const slab = reinterpret_cast<Slab*>(static_cast<std::byte*>(block) - offset);
  if (slab->is_full()) open(slab);
  slab->returned.push(block, block_bytes);
  if (--slab->blocks_out > 0) return nullptr;
  close(slab);
  return slab;
}

void Slabs::open(Slab* slab) {
  slab->previous = nullptr;
  slab->next = open_;
  if (open_ != nullptr) open_->previous = slab;
  open_ = slab;
}

void Slabs::close(Slab* slab) {
  (slab->previous != nullptr ? slab->previous->next : open_) = slab->next;
  if (slab->next != nullptr) slab->next->previous = slab->previous;
}

}  // namespace twingrad::detail
