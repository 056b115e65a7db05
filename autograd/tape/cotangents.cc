#include "twingrad/autograd/tape/cotangents.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

void Cotangents::add(std::int32_t slot, Tensor&& gradient) {
  Tensor& sum = slots_[slot].sum;
  if (!sum.defined()) {
    sum = std::move(gradient);
    return;
  }
  // Addition commutes to the bit, so whichever term nobody else holds can take the result.
  if (!is_exclusive(sum)) std::swap(sum, gradient);
  sum = call_over(op<"add">(), std::move(sum), gradient);
}

void Cotangents::add_window(std::int32_t slot, Tensor&& gradient, const Window& window,
                            const Shape& whole) {
  if (window.step == 1 && window.length == whole[window.dim]) return add(slot, std::move(gradient));
  Pieces& pieces = pieces_for(slot, op<"unslice">(), {.shape = whole});
  pieces.placement.windows.push_back(window);
  add_piece(slot, pieces, std::move(gradient));
}

void Cotangents::add_indexed(std::int32_t slot, Tensor&& gradient, const Tensor& index,
                             const Op& adjoint, const Attrs& placement) {
  // A large piece repays a whole gradient of its own, and is spared the copy.
  if (4 * gradient.numel() >= checked_numel(placement.shape))
    return add(slot, call(adjoint, {gradient, index}, placement));
  Pieces& pieces = pieces_for(slot, adjoint, placement);
  pieces.indices.push_back(index);
  add_piece(slot, pieces, std::move(gradient));
}

Tensor Cotangents::take(std::int32_t slot) {
  for (Pieces& pieces : slots_[slot].waiting) join(slot, pieces);
  slots_[slot].waiting.clear();
  return std::move(slots_[slot].sum);
}

Cotangents::Pieces& Cotangents::pieces_for(std::int32_t slot, const Op& op,
                                           const Attrs& placement) {
  for (Pieces& pieces : slots_[slot].waiting) {
    if (pieces.op == &op && pieces.placement.dim == placement.dim) return pieces;
  }
  return slots_[slot].waiting.emplace_front(Pieces{&op, placement});
}

void Cotangents::add_piece(std::int32_t slot, Pieces& pieces, Tensor&& gradient) {
  pieces.elements += gradient.numel();
  pieces.gradients.push_back(std::move(gradient));
  // Overlapping pieces could otherwise pile up without bound.
  if (pieces.elements > 2 * checked_numel(pieces.placement.shape)) join(slot, pieces);
}

void Cotangents::join(std::int32_t slot, Pieces& pieces) {
  std::vector<Tensor> inputs = std::exchange(pieces.gradients, {});
  const std::vector<Tensor> indices = std::exchange(pieces.indices, {});
  if (inputs.empty()) return;
  if (const std::int64_t dim = pieces.placement.dim; indices.size() > 1) {
    inputs = {cat(inputs, dim), cat(indices, indices[0].dim() == 1 ? 0 : dim)};
  } else {
    inputs.insert(inputs.end(), indices.begin(), indices.end());
  }
  add(slot, call(*pieces.op, borrow_all(inputs), pieces.placement));
  pieces.placement.windows.clear();
  pieces.elements = 0;
}

}  // namespace twingrad::detail
