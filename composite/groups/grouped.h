// A source of any shape, arranged as the rows of `Groups`, and the reductions that scatter and
// segment ops share.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/op/arguments.h"
#include "twingrad/autograd/primitives/groups.h"
#include "twingrad/composite/groups/scatter.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

/// Maps tensors that differ only in their length along `dim` to [batch, rows, columns] and back.
/// Dims along which the index is constant become the batch and the columns, so it is never expanded
/// over them. The others join `dim` in the rows, as separate lines.
class Arrangement {
 public:
  /// A 1-D index lies along `dim`. One of higher rank aligns with the leading dims of `shape`.
  Arrangement(const Shape& shape, const Tensor& index, std::int64_t dim);

  std::int64_t dim() const { return dim_; }
  /// The index, with a last dim of `length`, and a line for each line of the rows.
  Tensor lines(const Tensor& index, std::int64_t length) const;

  std::int64_t columns() const { return extent(shape_, last_ + 1, rank(shape_)); }
  Tensor to_rows(const Tensor& x) const;
  Tensor from_rows(const Tensor& rows, std::int64_t length) const;

 private:
  Shape shape_;
  std::int64_t dim_;
  Shape index_shape_;      // With the rank of `shape_`.
  std::int64_t last_ = 0;  // The last dim that is in the rows.
  bool one_line_ = true;
};

/// The largest index + 1, unless a size is given.
std::int64_t size_for(const Tensor& index, std::optional<std::int64_t> dim_size);

class Grouped {
 public:
  using Grouper = absl::FunctionRef<Groups(const Tensor&, std::int64_t)>;

  /// The result's length is `dim_size`, or that of `initial`, or what the index needs.
  static Grouped by_index(Grouper grouper, const Tensor& src, const Tensor& index, std::int64_t dim,
                          std::optional<std::int64_t> dim_size, const Tensor& initial = {});
  /// The same with any index, for a sum or a mean alone.
  static Grouped for_sums(const Tensor& src, const Tensor& index, const ScatterOptions& options);
  static Grouped by_pointers(const Tensor& src, const Tensor& indptr, const Tensor& initial);

  Tensor reduce(Reduce how) const;
  ValuesAndIndices extreme(bool largest) const;

  /// For further ops: the source as rows in the dtype that it is accumulated in, and the way back.
  const Groups& groups() const { return groups_; }
  const Tensor& rows() const { return rows_; }
  Tensor per_group(const Tensor& y) const;
  Tensor per_row(const Tensor& x) const;

  /// Of each group of `x`; 0 for an empty one.
  Tensor mean_of(const Tensor& x) const;

 private:
  Grouped(const Tensor& src, const Arrangement& arrangement, Groups groups, std::int64_t size,
          const Tensor& initial);

  Arrangement arrangement_;
  Groups groups_;
  DType dtype_;
  std::int64_t length_;
  std::int64_t size_;
  Tensor rows_;
  Tensor initial_;
};

// For the rows of the table.
Reduce reduce_named(const std::string& name);

}  // namespace twingrad::detail
