// Patterns as matrices: what the sparse products and `solve` carry in `Attrs::payload`.
#pragma once

#include <cstdint>
#include <utility>

#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {

/// A pattern read as one matrix, in which an entry's row is its offset over `row_dims` and its
/// column that over `column_dims`. A batch dim in both lists makes the matrix block diagonal, and
/// one in a single list makes the blocks share an operand.
struct MatrixPattern {
  const Pattern& entries() const { return Pattern::of(pattern); }
  std::int64_t row_count() const;
  std::int64_t column_count() const { return transposed().row_count(); }
  /// Of each entry.
  const Array& rows() const { return entries().offsets(row_dims); }
  const Array& columns() const { return entries().offsets(column_dims); }
  /// With the entries in the same order.
  MatrixPattern transposed() const { return {pattern, column_dims, row_dims}; }

  SparsePattern pattern;
  Dims row_dims;
  Dims column_dims;
};

/// Finds the rows of a 2-D pattern, which must outlive this.
class RowFinder {
 public:
  struct Range {
    std::int64_t begin = 0;
    std::int64_t end = 0;
  };

  explicit RowFinder(const SparsePattern& pattern);

  /// The entries of a row.
  Range operator[](std::int64_t row) const;
  /// The first entry at or after `entry` that starts a row, or the count of entries.
  std::int64_t next_start(std::int64_t entry) const;
  std::int64_t row_of(std::int64_t entry) const { return coordinates_.along(0)[entry]; }
  std::int64_t column_of(std::int64_t entry) const { return coordinates_.along(1)[entry]; }

 private:
  Coordinates coordinates_;
  const Grouping& rows_;
  /// The numbers of the rows that have entries.
  Array occupied_;
};

/// The 2-D patterns of c = a b.
struct ProductPatterns {
  /// `c` has an entry wherever a stored entry of `a` meets one of `b`.
  static ProductPatterns of(const SparsePattern& a, const SparsePattern& b);

  SparsePattern a;
  SparsePattern b;
  SparsePattern c;
};

}  // namespace twingrad::detail
