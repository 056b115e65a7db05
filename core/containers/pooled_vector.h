#pragma once

#include <cstddef>
#include <vector>

#include "twingrad/core/runtime/allocator.h"

namespace twingrad::detail {

template <class T>
struct PoolAllocator {
  using value_type = T;

  PoolAllocator() = default;
  template <class U>
  PoolAllocator(const PoolAllocator<U>& /*other*/) {}

  T* allocate(std::size_t count) { return static_cast<T*>(detail::allocate(count * sizeof(T))); }
  void deallocate(T* block, std::size_t count) { detail::deallocate(block, count * sizeof(T)); }

  friend bool operator==(PoolAllocator /*a*/, PoolAllocator /*b*/) { return true; }
};

/// For lists as long as a tape, whose pages malloc would give back and fault in again at each step.
template <class T>
using PooledVector = std::vector<T, PoolAllocator<T>>;

}  // namespace twingrad::detail
