// A scan that keeps runs apart.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// `linear_scan` on operands of one shape and dtype, with h[i] = b[i] wherever the optional bool
/// `starts` holds.
Tensor restarting_scan(const Tensor& a, const Tensor& b, const Tensor& starts, const Attrs& attrs);

}  // namespace twingrad::detail
