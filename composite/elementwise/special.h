// Special functions of each element. They compute in float64.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// log |Γ(x)|, its derivative, and the `n`-th derivative of that.
Tensor lgamma(const Tensor& x);
Tensor digamma(const Tensor& x);
Tensor polygamma(std::int64_t n, const Tensor& x);

Tensor erfinv(const Tensor& x);
/// The logarithm of the standard normal distribution function, with its digits in both tails.
Tensor log_ndtr(const Tensor& x);

}  // namespace twingrad
