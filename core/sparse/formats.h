// From a user's COO and CSR arrays to a pattern, with every check, and back. Arrays are contiguous
// int64 on the CPU.
#pragma once

#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {

struct Coalesced {
  SparsePattern pattern;
  /// For each of the given entries, its position in the pattern.
  Array slots;
};

/// `indices` is [dims of shape, count], in any order and with any repeats.
Coalesced from_coo(const Array& indices, const Shape& shape);

/// For a shape of [rows, columns] or [batch, rows, columns]. `pointers` has rows + 1 for each
/// matrix, starting at 0, and `columns` lists one matrix after another.
Coalesced from_csr(const Array& pointers, const Array& columns, const Shape& shape);
/// [rows + 1] or [batch, rows + 1].
Array row_pointers(const Pattern& pattern);

}  // namespace twingrad::detail
