#include "twingrad/autograd/primitives/reduction.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

// `size` is the number of terms in each result.
Attrs reduction(const Tensor& x, const Dims& dims, bool keepdim) {
  Attrs attrs{.size = 1, .dims = wrap_dims(dims, x.dim())};
  for (const std::int64_t dim : attrs.dims) attrs.size *= x.shape()[dim];
  attrs.shape = reduced_shape(x.shape(), attrs.dims, keepdim);
  return attrs;
}

Tensor extreme(const Op& op, const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope(op.name);
  const Attrs attrs = reduction(x, dims, options.keepdim);
  if (attrs.size == 0) {
    fail(ErrorCode::kShape, "dims ", attrs.dims, " of shape ", x.shape(), " hold no element");
  }
  return call(op, {as_asked(x, options.dtype)}, attrs);
}

}  // namespace

Tensor sum(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("sum");
  if (options.dtype)
    return cast(sum(cast(x, *options.dtype), dims, {options.keepdim}), *options.dtype);
  return call(op<"sum">(), {accumulable(x)}, reduction(x, dims, options.keepdim));
}

Tensor sum_to(const Tensor& x, const Shape& shape) {
  const CallScope scope("sum_to");
  if (!broadcasts_to(shape, x.shape())) {
    fail(ErrorCode::kShape, "shape ", shape, " does not broadcast to ", x.shape());
  }
  Attrs attrs{.shape = shape};
  const std::int64_t added = x.dim() - rank(shape);
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (d < added || shape[d - added] != x.shape()[d]) attrs.dims.push_back(d);
  }
  return call(op<"sum">(), {accumulable(x)}, attrs);
}

Tensor mean(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("mean");
  if (options.dtype) return mean(cast(x, *options.dtype), dims, {options.keepdim});
  return call(op<"mean">(), {x}, reduction(x, dims, options.keepdim));
}

Tensor detail::mean_square(const Tensor& x) {
  return call(op<"mean_square">(), {x}, reduction(x, {}, false));
}

// The primitive runs along one dim, which it keeps.
Tensor prod(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("prod");
  if (options.dtype)
    return cast(prod(cast(x, *options.dtype), dims, {options.keepdim}), *options.dtype);
  const Dims wrapped = wrap_dims(dims, x.dim());
  const bool single = wrapped.size() == 1;
  const Tensor lines = single ? x : merged_last(x, wrapped);
  const std::int64_t dim = single ? wrapped[0] : lines.dim() - 1;
  Attrs attrs = reduction(lines, dim, true);
  attrs.dim = dim;
  return reshape(call(op<"prod">(), {accumulable(lines)}, attrs),
                 reduced_shape(x.shape(), wrapped, options.keepdim));
}

Tensor amax(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extreme(op<"amax">(), x, dims, options);
}

Tensor amin(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  return extreme(op<"amin">(), x, dims, options);
}

}  // namespace twingrad
