// The caching allocator behind `memory.h`. Sizes are rounded up to classes. Small blocks come from
// slabs, and go to a free list of the thread that frees them, with no lock. Large ones go to a
// shared list per class.
#pragma once

#include <cstddef>

namespace twingrad::detail {

/// `bytes` rounded up to the alignment of blocks.
template <class Size>
constexpr Size aligned_size(Size bytes) {
  return (bytes + 63) / 64 * 64;
}

/// A block aligned to 64 bytes.
void* allocate(std::size_t bytes);
/// `bytes` is what `allocate` was given. Any thread may call this.
void deallocate(void* block, std::size_t bytes) noexcept;

/// A base for the engine's own small objects, which puts them in the allocator's pools.
struct Pooled {
  // NOLINTNEXTLINE(misc-new-delete-overloads): its match is the sized form below.
  static void* operator new(std::size_t bytes) { return allocate(bytes); }
  static void operator delete(void* block, std::size_t bytes) noexcept { deallocate(block, bytes); }
};

}  // namespace twingrad::detail
