#include "twingrad/autograd/graph/reach.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

const Tensor& ReachCall::numbered_output() const {
  if (!output_numbers.defined()) output_numbers = numbered(output_shape);
  return output_numbers;
}

Tensor numbered(const Shape& shape) { return reshape(arange(1, checked_numel(shape) + 1), shape); }

Blocks reach_in_place(const ReachCall& r) {
  if (checked_numel(r.input_shape()) == checked_numel(r.output_shape)) return {};
  return {.of_output = numbered(r.input_shape())};
}

Blocks reach_nothing(const ReachCall& /*r*/) { return {.of_input = zeros({}, {kInt64})}; }

// An index that depends on the argument may point anywhere along its dim.
Blocks reach_by_moving(const ReachCall& r) {
  if (r.indices.size() > 1 && !r.indices[1].defined()) return reach_along_dim(r);
  Tensors inputs = r.indices;
  inputs[0] = numbered(r.input_shape());
  return {.of_output = call(r.op, borrow_all(inputs), r.attrs)};
}

Blocks reach_by_adjoint(const ReachCall& r, const Op& adjoint) {
  if (!r.indices[1].defined()) return reach_along_dim(r);
  return {.of_input = call(adjoint, {r.numbered_output(), r.indices[1]},
                           {.dim = r.attrs.dim, .shape = r.input_shape()})};
}

Blocks reach_over_dims(const ReachCall& r) {
  return {.of_input = numbered(reduced_shape(r.input_shape(), r.attrs.dims, true))};
}

Blocks reach_along_dim(const ReachCall& r) {
  return r.input_shape().empty() ? Blocks() : reach_along(r, r.attrs.dim);
}

Blocks reach_along(const ReachCall& r, const Dims& dims) {
  const Tensor slices =
      numbered(reduced_shape(r.input_shape(), wrap_dims(dims, rank(r.input_shape())), true));
  return {slices, slices};
}

}  // namespace twingrad::detail
