// The caching allocator behind `memory.h`. Sizes are rounded up to classes. Small blocks go to a
// free list of the thread that frees them, with no lock; large ones to a shared list per class.
#pragma once

#include <cstddef>

namespace twingrad::detail {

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

/// Uninitialized working memory for a kernel.
template <class T>
class Scratch {
 public:
  explicit Scratch(std::size_t count) : bytes_(count * sizeof(T)), block_(allocate(bytes_)) {}
  ~Scratch() { deallocate(block_, bytes_); }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  T* data() const { return static_cast<T*>(block_); }

 private:
  std::size_t bytes_;
  void* block_;
};

}  // namespace twingrad::detail
