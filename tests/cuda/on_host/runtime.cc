// Two pretended GPUs in host memory. The library holds their memory by addresses that are not
// mapped, so host code that reads it crashes, and a kernel that is given the host's or the other
// GPU's throws.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <numeric>
#include <random>
#include <utility>
#include <vector>

#include "tests/cuda/on_host/launcher.h"
#include "twingrad/core/fail.h"
#include "twingrad/kernels/cuda/scope.h"
#include "twingrad/kernels/cuda/toolkit.h"

namespace twingrad::detail::gpu {

// Steps of a random size that is prime to the count reach every index once.
void in_shuffled_order(std::int64_t count, absl::FunctionRef<void(std::int64_t)> f) {
  if (count == 0) return;
  thread_local std::minstd_rand random;
  std::int64_t at = static_cast<std::int64_t>(random()) % count;
  std::int64_t step = static_cast<std::int64_t>(random()) % count;
  while (std::gcd(step, count) != 1) ++step;
  for (std::int64_t done = 0; done < count; ++done, at += step - (at + step >= count ? count : 0))
    f(at);
}

// Shared memory starts as NaN, or the index -1, and has no byte to spare.
void in_shuffled_order(const toolkit::Blocks& blocks, absl::FunctionRef<void(const Block&)> f) {
  if (!std::has_single_bit(static_cast<unsigned>(blocks.lanes)) ||
      blocks.lanes > toolkit::Blocks::kMostLanes || !blocks.fit())
    fail(ErrorCode::kInternal, "a GPU would refuse these blocks");
  thread_local unsigned long long random = 0;
  std::vector<std::byte> memory(blocks.shared_bytes);
  for (int stage = 0; stage < blocks.stages; ++stage) {
    in_shuffled_order(blocks.count, [&](std::int64_t i) {
      std::ranges::fill(memory, std::byte{0xFF});
      f({i, stage, blocks.lanes, memory.data(), random});
    });
  }
}

namespace toolkit {
namespace {

constexpr std::size_t kLargestBlock = std::size_t{8} << 30;
constexpr std::size_t kMostSpoiled = 256 << 20;
constexpr int kTagShift = 56;

constinit thread_local int selected = 0;

std::uintptr_t tag() { return static_cast<std::uintptr_t>(selected + 1) << kTagShift; }
bool is_on_host(const void* memory) {
  return reinterpret_cast<std::uintptr_t>(memory) >> kTagShift == 0;
}

void* mapped(const void* memory) {
  auto* const real = reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(memory) ^ tag());
  if (!is_on_host(real)) fail(ErrorCode::kInternal, "this memory is not on ", Scope::device());
  return real;
}

}  // namespace

int device_count() { return 2; }
int select(int index) { return std::exchange(selected, index); }

// Fresh memory holds NaN, or the index -1.
void* allocate(std::size_t bytes) {
  void* const block = bytes <= kLargestBlock ? std::malloc(bytes) : nullptr;
  if (block == nullptr)
    fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes on ",
         Scope::device());
  std::memset(block, 0xFF, std::min(bytes, kMostSpoiled));
  return reinterpret_cast<void*>(reinterpret_cast<std::uintptr_t>(block) ^ tag());
}

void deallocate(void* block) { std::free(mapped(block)); }

void copy(void* to, const void* from, std::size_t bytes) {
  std::memcpy(is_on_host(to) ? to : mapped(to), is_on_host(from) ? from : mapped(from), bytes);
}

void upload(void* to, const void* from, std::size_t bytes) { std::memcpy(mapped(to), from, bytes); }
void synchronize() {}
void synchronize_all() {}

void sort(const Pairs& from, const Pairs& to, std::int64_t count, int bits) {
  std::vector<std::int64_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](std::int64_t i) { return from.keys[i] << (64 - bits); });
  for (std::int64_t i = 0; i < count; ++i) {
    to.keys[i] = from.keys[order[i]];
    to.values[i] = from.values[order[i]];
  }
}

std::byte* address_in_kernel(std::byte* memory) { return static_cast<std::byte*>(mapped(memory)); }

}  // namespace toolkit
}  // namespace twingrad::detail::gpu
