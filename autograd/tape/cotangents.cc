#include "twingrad/autograd/tape/cotangents.h"

#include "twingrad/autograd/op/dispatch.h"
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
  std::unique_ptr<Pieces>& pieces = slots_[slot].pieces;
  if (!pieces) pieces = std::make_unique<Pieces>(Pieces{{}, {.shape = whole}});
  pieces->elements += gradient.numel();
  pieces->gradients.push_back(std::move(gradient));
  pieces->placement.windows.push_back(window);
  // Overlapping windows could otherwise pile up without bound.
  if (pieces->elements > 2 * extent(whole, 0, rank(whole))) join_pieces(slot);
}

Tensor Cotangents::take(std::int32_t slot) {
  if (slots_[slot].pieces) join_pieces(slot);
  return std::move(slots_[slot].sum);
}

void Cotangents::join_pieces(std::int32_t slot) {
  const std::unique_ptr<Pieces> pieces = std::move(slots_[slot].pieces);
  add(slot, call(op<"unslice">(), borrow_all(pieces->gradients), pieces->placement));
}

}  // namespace twingrad::detail
