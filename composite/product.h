// A scan that keeps runs apart, and the two composite forms of the gradient of y = cumprod(x), for
// a cotangent g. docs/products.md derives them.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// `linear_scan` on operands of one shape and dtype, with h[i] = b[i] wherever the optional bool
/// `starts` holds.
Tensor restarting_scan(const Tensor& a, const Tensor& b, const Tensor& starts, const Attrs& attrs);

/// Right for any number of zeros, but its own derivative is wrong with two or more. It divides, so
/// it also loses the gradient once the running product underflows.
Tensor cumprod_grad_masked(const Tensor& g, const Tensor& x, const Tensor& y, const Attrs& attrs);

/// Never divides, and is right at every order.
Tensor cumprod_grad_recurrence(const Tensor& g, const Tensor& x, const Attrs& attrs);

}  // namespace twingrad::detail
