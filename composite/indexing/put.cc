#include "twingrad/composite/indexing/put.h"

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/groups/scatter.h"
#include "twingrad/composite/indexing/subscripts.h"
#include "twingrad/composite/indexing/writes.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

void require_mask(const Tensor& mask) {
  if (mask.dtype() != kBool) fail(ErrorCode::kDType, "the mask must be bool, got ", mask.dtype());
}

Tensor one_value_for(const Tensor& x, const Operand& value) {
  if (value.tensor().dim() == 0) return values_for(x, value);
  fail(ErrorCode::kShape, "the value must be a number or 0-d, got shape ", value.tensor().shape());
}

}  // namespace

Tensor detail::from_the_end(const Tensor& index, int64_t size) {
  require_indices("indices", index);
  const Tensor wide = cast(index, kInt64);
  return where(logical_and(wide < 0, wide >= -size), wide + size, wide);
}

Tensor detail::values_for(const Tensor& x, const Operand& values) {
  const Array& given = checked_array(values.tensor());
  if (given.is_weak()) {
    const Scalar number = number_in(given);
    if (is_differentiable(x.dtype()) || number.real() == std::floor(number.real()))
      return full({}, number, {x.dtype(), x.device()});
  } else if (kind(given.dtype()) <= kind(x.dtype())) {
    return cast(values.tensor(), x.dtype());
  }
  fail(ErrorCode::kDType, "a tensor of ", x.dtype(), " cannot hold values of ", given.dtype(),
       "; convert one with cast");
}

Tensor detail::fitted(const Tensor& values, const Shape& shape) {
  Shape own = values.shape();
  while (own.size() > shape.size() && own[0] == 1) own.erase(0);
  if (broadcasts_to(own, shape)) return broadcast_to(reshape(values, own), shape);
  fail(ErrorCode::kShape, "values of shape ", values.shape(), " do not broadcast to the ", shape,
       " that they would replace");
}

// Each slice is read from where its last value lies, so no device has two writes to order.
Tensor index_copy(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source) {
  const CallScope scope("index_copy");
  if (x.dim() == 0) return reshape(index_copy(reshape(x, {1}), dim, index, flatten(source)), {});
  if (index.dim() > 1) fail(ErrorCode::kShape, "expected a 1-D index, got shape ", index.shape());
  const int64_t size = x.size(dim);
  Shape expected = x.shape();
  expected[wrap_dim(dim, x.dim())] = index.numel();
  const Tensor slices = values_for(x, x.dim() == 1 && source.dim() == 0 ? flatten(source) : source);
  require_like("the source", slices, expected, x.dtype());
  const Tensor last =
      scatter_max(positions(index.numel(), x) + size, flatten(index), {.dim_size = size}).values;
  return index_select(cat({x, slices}, dim), dim, maximum(last, positions(size, x)));
}

Tensor index_fill(const Tensor& x, int64_t dim, const Tensor& index, const Operand& value) {
  const CallScope scope("index_fill");
  Shape shape = x.dim() == 0 ? Shape{1} : x.shape();
  dim = wrap_dim(dim, x.dim());
  const Tensor from_start = from_the_end(index, shape[dim]);
  shape[dim] = index.numel();
  return index_copy(x, dim, from_start, broadcast_to(one_value_for(x, value), shape));
}

Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value) {
  const CallScope scope("masked_fill");
  require_mask(mask);
  return where(mask, one_value_for(x, value), x);
}

Tensor masked_select(const Tensor& x, const Tensor& mask) {
  const CallScope scope("masked_select");
  require_mask(mask);
  const Shape shape = broadcast_shapes(x.shape(), mask.shape());
  return broadcast_to(x, shape)[broadcast_to(mask, shape)];
}

Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<int64_t> dim) {
  const CallScope scope("take_along_dim");
  if (!dim) return take_along_dim(flatten(x), flatten(indices), 0);
  if (indices.dim() != x.dim()) {
    fail(ErrorCode::kShape, "indices of shape ", indices.shape(), " need the rank of shape ",
         x.shape());
  }
  const int64_t size = x.size(*dim);
  const int64_t along = wrap_dim(*dim, x.dim());
  const Shape others = broadcast_shapes(reduced_shape(x.shape(), along, true),
                                        reduced_shape(indices.shape(), along, true));
  const auto spread = [&](const Tensor& t) {
    Shape shape = others;
    shape[along] = t.size(along);
    return broadcast_to(t, shape);
  };
  return gather(spread(x), along, spread(from_the_end(indices, size)));
}

Tensor put_along_dim(const Tensor& x, int64_t dim, const Tensor& index, const Operand& source) {
  const CallScope scope("put_along_dim");
  const Tensor targets = gather(reshape(positions(x.numel(), x), x.shape()), dim, index);
  Tensor values = values_for(x, source);
  for (int64_t d = 0; d < values.dim() && values.dim() == index.dim(); ++d)
    values = slice(values, d, 0, index.size(d));
  if (values.dim() > 0 && values.shape() != index.shape()) {
    fail(ErrorCode::kShape, "a source of shape ", source.tensor().shape(),
         " does not cover an index of shape ", index.shape());
  }
  return reshape(
      index_copy(flatten(x), 0, flatten(targets), flatten(fitted(values, index.shape()))),
      x.shape());
}

Ops detail::put_ops() {
  return {
      {.name = "index_copy", .function = {"x, dim, index, source", bind<index_copy>()}},
      {.name = "index_fill", .function = {"x, dim, index, value", bind<index_fill>()}},
      {.name = "masked_fill", .function = {"x, mask, value", bind<masked_fill>()}},
      {.name = "masked_select", .function = {"x, mask", bind<masked_select>()}},
      {.name = "take_along_dim", .function = {"x, indices, dim=None", bind<take_along_dim>()}},
      {.name = "put_along_dim", .function = {"x, dim, index, src", bind<put_along_dim>()}},
  };
}

}  // namespace twingrad
