// `abs`, `norm` and `std` have a kink at 0, where their derivatives are taken as 0. Their squares
// have none, but the chain rule cannot find that curvature. So the square of such an n, or of a
// multiple as in k n n or (n - r0)², gets one more term: the op's `smooth_square` where n is 0, and
// 0 elsewhere. That changes no value and no first derivative, and gradients for n itself stay
// whole.
#pragma once

#include "twingrad/autograd/tensor_impl.h"

namespace twingrad::detail {

/// Whether the tape knows `x` as a multiple of such an n.
inline bool is_kinked(const Tensor& x) { return on_tape(x) && edge_of(x).node->kink_depth != 0; }

Tensor add_curvature(Tensor product, const Tensor& a, const Tensor& b);

/// `product`, which is a b, with that term if it needs one.
inline Tensor keeping_curvature(Tensor product, const Tensor& a, const Tensor& b) {
  if (is_kinked(a) && is_kinked(b) && on_tape(product))
    return add_curvature(std::move(product), a, b);
  return product;
}

}  // namespace twingrad::detail
