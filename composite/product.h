// Scans that keep runs apart.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// `linear_scan` on operands of one shape and dtype, with h[i] = b[i] wherever the optional bool
/// `starts` holds.
Tensor restarting_scan(const Tensor& a, const Tensor& b, const Tensor& starts, const Attrs& attrs);

/// y = cumprod(x), which begins anew wherever the optional bool `starts` holds. Its derivatives are
/// right at every order, even if y leaves the range on the way.
struct RunningProduct {
  /// The derivative of y along v.
  Tensor slope(const Tensor& v) const;
  /// The gradient of `slope(v)` for x, with the cotangent g.
  Tensor slope_grad(const Tensor& v, const Tensor& g) const;

  Tensor x;
  Tensor starts;
  Attrs scan;
};

}  // namespace twingrad::detail
