// The union and the intersection of two patterns of one shape. A result that equals an operand is
// that operand, with its caches.
#pragma once

#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {

struct Union {
  Union(const SparsePattern& a, const SparsePattern& b);

  SparsePattern pattern;
  /// Where each entry of an operand lies in the union.
  Array of_a;
  Array of_b;
};

struct Intersection {
  Intersection(const SparsePattern& a, const SparsePattern& b);

  /// Where each common entry lies in an operand.
  Array in_a;
  Array in_b;
};

/// The entries of `pattern` at these rising positions.
SparsePattern part_of(const SparsePattern& pattern, const Array& positions);

}  // namespace twingrad::detail
