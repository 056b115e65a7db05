// A step length that meets the strong Wolfe conditions: the loss falls enough, and its slope
// flattens enough. The search widens until it brackets such steps, and then narrows by cubic
// interpolation, as in chapter 3 of Nocedal and Wright's Numerical Optimization.
#pragma once

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

/// The loss at one step along a line.
struct LinePoint {
  double step = 0;
  double loss = 0;
  double slope = 0;
  Tensor gradient{};
  /// How far rounding alone may have moved the loss.
  double noise = 0;
};

/// `start` has step 0 and a negative slope. A loss or slope that is not finite counts as too far.
/// If the trials run out, or the bracket gets narrower than `resolution`, the result is the best
/// point so far, which may be `start`.
LinePoint strong_wolfe(absl::FunctionRef<LinePoint(double step)> evaluate, const LinePoint& start,
                       double first_step, double resolution);

}  // namespace twingrad::detail
