// One level of a tower against finite differences of the level below.
//
// Each variable's elements are split into a few groups, and a group is moved along one random
// direction, so the cost does not grow with its size. Only a group that disagrees, or is not
// smooth, is halved until single elements remain.
#pragma once

#include <optional>

#include "twingrad/verify/draws.h"
#include "twingrad/verify/gradcheck.h"
#include "twingrad/verify/tower.h"

namespace twingrad::detail {

struct DifferenceResult {
  std::optional<Finding> wrong;
  std::optional<Finding> unjudged;
  /// Whether the dtype's rounding hid the derivative for some variable.
  bool too_coarse = false;
  double worst_error = 0;
};

/// `precision` is the coarsest dtype in which the function computes at `point`.
DifferenceResult check_differences(Tower& tower, const Point& point, int level, DType precision,
                                   const CheckOptions& options, Draws& draws);

}  // namespace twingrad::detail
