// Directional derivatives from seven values: at the point, and 1, 2 and 4 steps to either side.
// Each output is differenced on its own, and only then weighted and summed into its block.
#pragma once

#include <cmath>

#include "absl/functional/function_ref.h"
#include "twingrad/verify/differences/blocks.h"

namespace twingrad::detail {

/// The root of a sum of squares, which is how errors of random sign add up. It does not overflow.
class RootOfSquares {
 public:
  void add(double x) {
    const double size = std::abs(x);
    if (size > largest_) {
      squares_ = squares_ * (largest_ / size) * (largest_ / size) + 1;
      largest_ = size;
    } else if (size != 0) {
      squares_ += (size / largest_) * (size / largest_);
    }
  }
  double value() const { return largest_ * std::sqrt(squares_); }

 private:
  double largest_ = 0;
  double squares_ = 0;
};

/// All in units of change per step, for the weighted sum of one block's outputs.
struct Slope {
  double estimate = 0;
  /// Of the terms of `estimate`.
  RootOfSquares size{};
  /// How far the values are from a smooth curve: rounding and truncation errors, and any kink. It
  /// is not finite if a value is not.
  RootOfSquares roughness{};
  /// What rounding does not explain of that.
  RootOfSquares unexplained{};
  /// The rounding of the outputs that moved, and the most that one which did not may hide.
  RootOfSquares rounding{};
  double hidden = 0;

  double noise() const { return rounding.value() + hidden; }
};

/// The outputs at the point, their random weights and their rounding errors. An output of weight 0
/// is ignored.
struct Outputs {
  Numbers centre;
  Numbers weights;
  Numbers noise;
  double epsilon;
};

/// `at(k)` gives the outputs k steps away. Returns one slope for each block.
std::vector<Slope> measure_slopes(const Outputs& outputs, absl::FunctionRef<Numbers(double)> at,
                                  const Blocks& blocks);

}  // namespace twingrad::detail
