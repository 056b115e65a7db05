// A directional derivative from seven values: at the point, and 1, 2 and 4 steps to either side.
#pragma once

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/observe/rounding.h"

namespace twingrad::detail {

/// All in units of change per step, for the weighted sum of the outputs.
struct Slope {
  double estimate = 0;
  /// The sum of the sizes of the terms of `estimate`.
  double size = 0;
  /// How far the values are from a smooth curve: truncation error, plus any kink. It is not finite
  /// if a value is not.
  double roughness = 0;
  /// How much of that rounding can explain.
  double noise = 0;
};

/// `at(k)` gives the outputs k steps away. `noise[j]` is the rounding error of output j. An output
/// of weight 0 is ignored.
Slope measure_slope(const Numbers& centre, absl::FunctionRef<Numbers(double)> at,
                    const Numbers& weights, const Numbers& noise, double epsilon);

}  // namespace twingrad::detail
