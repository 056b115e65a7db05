// Small blocks of one size, cut from slabs. A slab that has all its blocks back is cut anew, in
// order of address, so the nodes of a long tape lie side by side at every step of training.
#pragma once

#include <cstddef>
#include <cstdint>

#include "twingrad/core/runtime/free_list.h"

namespace twingrad::detail {

/// A slab is aligned to its size, so that a block's address leads to its slab.
inline constexpr std::int64_t kSlabBytes = std::int64_t{256} << 10;

/// The slabs of one size class that have room. The caller provides the lock.
class Slabs {
 public:
  bool has_room() const { return open_ != nullptr; }

  /// Takes over the memory of a slab.
  void add(void* memory, std::int64_t block_bytes);
  /// Needs `has_room()`.
  void* take(std::int64_t block_bytes);
  /// Returns the memory of the block's slab if that has no other block out, and null otherwise.
  void* give_back(void* block, std::int64_t block_bytes);

 private:
  struct Slab;
  void open(Slab* slab);
  void close(Slab* slab);

  Slab* open_ = nullptr;
};

}  // namespace twingrad::detail
