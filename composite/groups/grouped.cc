#include "twingrad/composite/groups/grouped.h"

#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/backend.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

Tensor with_dim_moved(const Tensor& x, int64_t from, int64_t to) {
  return from == to ? x : movedim(x, from, to);
}

Tensor for_accumulation(const Tensor& x) { return accumulable(widened(x)); }

}  // namespace

Arrangement::Arrangement(const Shape& shape, const Tensor& index, int64_t dim) : shape_(shape) {
  require_indices("indices", index);
  if (shape.empty() || index.dim() > rank(shape)) {
    fail(ErrorCode::kShape, "a source of shape ", shape, " has too few dims for an index of shape ",
         index.shape());
  }
  dim_ = last_ = wrap_dim(dim, rank(shape));
  const int64_t first = index.dim() == 1 ? dim_ : 0;
  for (int64_t d = 0; d < rank(shape); ++d) {
    const int64_t size = d >= first && d - first < index.dim() ? index.shape()[d - first] : 1;
    index_shape_.push_back(size);
    if (d == dim_ || size == 1) continue;
    if (size != shape[d]) {
      fail(ErrorCode::kShape, "an index of shape ", index.shape(),
           " does not fit a source of shape ", shape, " at dim ", d);
    }
    one_line_ = false;
    last_ = std::max(last_, d);
  }
}

Tensor Arrangement::lines(const Tensor& index, int64_t length) const {
  if (index_shape_[dim_] != length && index_shape_[dim_] != 1) {
    fail(ErrorCode::kShape, "an index of shape ", index.shape(), " does not fit a source of shape ",
         shape_, " at dim ", dim_);
  }
  if (one_line_) return broadcast_to(reshape(index, {index_shape_[dim_]}), {length});
  Shape own = index_shape_;
  Shape full = shape_;
  own.resize(last_ + 1);
  full.resize(last_ + 1);
  full[dim_] = length;
  return with_dim_moved(broadcast_to(reshape(index, own), full), dim_, last_);
}

Tensor Arrangement::to_rows(const Tensor& x) const {
  const int64_t first = one_line_ ? dim_ : 0;
  return reshape(with_dim_moved(x, dim_, last_),
                 {extent(x.shape(), 0, first), extent(x.shape(), first, last_ + 1), columns()});
}

Tensor Arrangement::from_rows(const Tensor& rows, int64_t length) const {
  Shape shape = shape_;
  shape.erase(dim_);
  shape.insert(last_, length);
  return contiguous(with_dim_moved(reshape(rows, shape), last_, dim_));
}

int64_t size_for(const Tensor& index, std::optional<int64_t> dim_size) {
  if (dim_size && *dim_size < 0)
    fail(ErrorCode::kInvalidArgument, "dim_size must be 0 or more, got ", *dim_size);
  if (dim_size || index.numel() == 0) return dim_size.value_or(0);
  const auto largest = amax(index).item<int64_t>();
  if (largest >= kMaxElements) fail(ErrorCode::kOverflow, "the index ", largest, " is too large");
  return std::max<int64_t>(largest + 1, 0);
}

Grouped::Grouped(const Tensor& src, const Arrangement& arrangement, Groups groups, int64_t size,
                 const Tensor& initial)
    : arrangement_(arrangement),
      groups_(std::move(groups)),
      dtype_(src.dtype()),
      length_(src.size(arrangement.dim())),
      size_(size) {
  require_dtype(dtype_, kNumbers);
  rows_ = arrangement.to_rows(for_accumulation(src));
  if (!initial.defined()) return;
  Shape shape = src.shape();
  shape[arrangement.dim()] = size;
  require_like("initial", initial, shape, dtype_);
  initial_ = arrangement.to_rows(for_accumulation(initial));
}

Grouped Grouped::by_index(Grouper grouper, const Tensor& src, const Tensor& index, int64_t dim,
                          std::optional<int64_t> dim_size, const Tensor& initial) {
  const Arrangement arrangement(src.shape(), index, dim);
  if (!dim_size && initial.defined() && initial.dim() == src.dim()) dim_size = initial.size(dim);
  const int64_t size = size_for(index, dim_size);
  return {src, arrangement, grouper(arrangement.lines(index, src.size(dim)), size), size, initial};
}

Grouped Grouped::for_sums(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  const int64_t row_bytes =
      Arrangement(src.shape(), index, options.dim).columns() * itemsize(compute_type(src.dtype()));
  const auto grouper = [&](const Tensor& lines, int64_t size) {
    const bool needs_no_order =
        is_floating(src.dtype()) &&
        src.device().backend().takes_unsorted_groups(row_bytes, lines.size(-1), size);
    return needs_no_order ? Groups::unsorted(lines, size) : Groups::by_index(lines, size);
  };
  return by_index(grouper, src, index, options.dim, options.dim_size, options.initial);
}

Grouped Grouped::by_pointers(const Tensor& src, const Tensor& indptr, const Tensor& initial) {
  const int64_t pointers = indptr.size(-1);
  const Arrangement arrangement(src.shape(), indptr, indptr.dim() - 1);
  return {src, arrangement,
          Groups::by_pointers(arrangement.lines(indptr, pointers), src.size(arrangement.dim())),
          pointers - 1, initial};
}

Tensor Grouped::per_group(const Tensor& y) const {
  return cast(arrangement_.from_rows(y, size_), dtype_);
}
Tensor Grouped::per_row(const Tensor& x) const {
  return cast(arrangement_.from_rows(x, length_), dtype_);
}

Tensor Grouped::mean_of(const Tensor& x) const {
  if (!is_integer(x.dtype())) return groups_.apply(op<"group_mean">(), {x})[0];
  return div(groups_.sum(x), maximum(groups_.sizes(), 1), {Rounding::kFloor});
}

Tensor Grouped::reduce(Reduce how) const {
  if (how == Reduce::kMin || how == Reduce::kMax) return extreme(how == Reduce::kMax).values;
  if (how == Reduce::kMul)
    return per_group(weighted(
        groups_.apply(op<"group_prod">(), {initial_.defined() ? in_widest(rows_) : rows_})[0],
        initial_));
  if (how == Reduce::kSum)
    return per_group(initial_.defined() ? groups_.sum(rows_) + initial_ : groups_.sum(rows_));
  if (initial_.defined()) fail(ErrorCode::kInvalidArgument, "a mean takes no initial");
  return per_group(mean_of(rows_));
}

ValuesAndIndices Grouped::extreme(bool largest) const {
  require_dtype(dtype_, kReals);
  const Tensors found = groups_.apply(largest ? op<"group_max">() : op<"group_min">(), {rows_});
  Tensor values = found[0];
  Tensor arg = found[1];
  if (groups_.rows() != length_) {
    arg = where(arg == groups_.rows(), length_, arg % std::max<int64_t>(length_, 1));
  }
  if (initial_.defined()) {
    const Tensor further =
        logical_or(largest ? values > initial_ : values < initial_, isnan(values));
    const Tensor wins = logical_and(logical_and(further, !isnan(initial_)), arg != length_);
    values = where(wins, values, initial_);
    arg = where(wins, arg, length_);
  }
  return {per_group(values), arrangement_.from_rows(arg, size_)};
}

Reduce reduce_named(const std::string& name) {
  return choice<Reduce>("reduce", name,
                        {{"sum", Reduce::kSum},
                         {"add", Reduce::kSum},
                         {"mul", Reduce::kMul},
                         {"mean", Reduce::kMean},
                         {"min", Reduce::kMin},
                         {"max", Reduce::kMax}});
}

}  // namespace twingrad::detail
