// The products in which a backward rule applies a slope to a cotangent g. Each is the plain
// product, except that a g of exactly 0 gives 0 even against an infinite or NaN slope. So a value
// that the result does not use cannot spoil a gradient. The derivative for g is still the slope,
// also at 0.
#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

/// g slope.
Tensor chain_mul(const Tensor& g, const Tensor& slope);
/// g / y.
Tensor chain_div(const Tensor& g, const Tensor& y);
/// u g, for two cotangents, of which either may be the 0.
Tensor chain_both(const Tensor& u, const Tensor& g);
/// `product`, or 0 where that is NaN and the slope that made it is 0.
Tensor chain_flat(const Tensor& product, const Tensor& slope);
/// g aᵇ, even where aᵇ alone would leave the range.
Tensor chain_pow(const Tensor& g, const Tensor& a, const Operand& b);

}  // namespace twingrad::detail
