#include "twingrad/autograd/graph/batching.h"

#include <algorithm>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"

namespace twingrad::detail {
namespace {

Tensors call_with_lifted(const BatchCall& b, std::size_t count) {
  Tensors inputs = b.inputs;
  for (std::size_t i = 0; i < count; ++i) {
    inputs[i] = b.lifted(i);
    // A kernel trusts a checked index to be dense.
    if (i > 0 && inputs[i].defined() && is_integer(inputs[i].dtype()))
      inputs[i] = contiguous(inputs[i]);
  }
  return call_all(b.op, borrow_all(inputs), b.shifted_attrs());
}

}  // namespace

Tensor BatchCall::lifted(std::size_t i) const {
  const Tensor& x = inputs[i];
  if (is_mapped[i] || !x.defined() || array_of(x).is_weak()) return x;
  Shape shape = x.shape();
  shape.insert(0, size);
  return broadcast_to(x, shape);
}

Tensor BatchCall::aligned(std::size_t i, std::int64_t rank) const {
  if (!is_mapped[i] || sample_rank(i) == rank) return inputs[i];
  Shape shape = inputs[i].shape();
  for (std::int64_t d = sample_rank(i); d < rank; ++d) shape.insert(1, 1);
  return reshape(inputs[i], shape);
}

Attrs BatchCall::shifted_attrs() const {
  Attrs shifted = attrs;
  ++shifted.dim;
  for (std::int64_t& dim : shifted.dims) ++dim;
  for (Window& window : shifted.windows) ++window.dim;
  shifted.shape.insert(0, size);
  return shifted;
}

bool BatchCall::maps_only_first(std::size_t count) const {
  return std::find(is_mapped.begin() + count, is_mapped.end(), true) == is_mapped.end();
}

bool may_compose(const Op& op, bool is_recorded) {
  const Primitive& primitive = op.primitive;
  return primitive.composite != nullptr && primitive.custom_kernel == nullptr &&
         (primitive.backward == nullptr || !is_recorded || op.has(kBilinear));
}

bool may_loop(const Op& op) {
  const Primitive& primitive = op.primitive;
  if (op.has(kPartlyBatched)) return true;
  // A kernel that has no derivative and draws nothing makes a constant, such as `full`.
  const bool can_be_mapped = primitive.backward != nullptr || op.has(kRandom);
  return can_be_mapped && !op.has(kElementwise) && primitive.batch == nullptr &&
         primitive.has_kernel() && !may_compose(op, true);
}

Tensors batch_in_front(const BatchCall& b) { return call_with_lifted(b, b.inputs.size()); }

Tensors batch_along(const BatchCall& b) { return batch_first_inputs(b, b.inputs.size()); }

Tensors batch_first_inputs(const BatchCall& b, std::size_t count) {
  return b.sample_rank(0) > 0 && b.maps_only_first(count) ? call_with_lifted(b, count) : Tensors();
}

}  // namespace twingrad::detail
