// What scatter and segment ops have in common: rows that fall into groups. Values are
// [batch, rows, columns] or [batch, groups, columns], and every batch and column shares the groups.
#pragma once

#include <cstdint>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

class RuleCall;

/// Three private int64 tensors that have been checked, so that kernels can trust them. They are the
/// last three inputs of every op on groups.
struct Groups {
  /// [rows]: each row's group, or `count()` for a row in none.
  Tensor keys;
  /// [groups, 2]: where each group begins and ends in `order`.
  Tensor bounds;
  /// [rows]: the rows, sorted stably by group. Undefined if they are in that order already.
  Tensor order;

  /// Each line along the last dim has `size` groups, or `rows` rows, of its own.
  static Groups by_index(const Tensor& index, std::int64_t size);
  /// Spares the sort, and leaves `order` empty. These serve only `sum`, `spread` and `sizes`, on
  /// rows that the CPU takes in the order of memory.
  static Groups unsorted(const Tensor& index, std::int64_t size);
  static Groups by_sorted_index(const Tensor& index, std::int64_t size);
  static Groups by_pointers(const Tensor& indptr, std::int64_t rows);
  static Groups of(Inputs inputs);
  static Groups of(const RuleCall& r);

  std::int64_t rows() const { return keys.numel(); }
  std::int64_t count() const { return bounds.size(0); }
  /// [groups, 1]: the rows in each.
  Tensor sizes() const;

  /// Calls an op on `values` and these groups.
  Tensors apply(const Op& op, Inputs values) const;

  /// A pair of adjoints. `spread` gives each row its group's value, or 0 if it is in none.
  Tensor sum(const Tensor& x) const;
  Tensor spread(const Tensor& y) const;
};

}  // namespace twingrad::detail
