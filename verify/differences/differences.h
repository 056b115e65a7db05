// One level of a tower against finite differences of the level below.
//
// The variables' numbers are split into a few groups, and a group is moved along one direction, so
// the number of evaluations hardly grows with their size or their count. Only a group that
// disagrees, or is not smooth, is halved until single elements remain.
#pragma once

#include <optional>

#include "twingrad/verify/differences/prober.h"
#include "twingrad/verify/resolution.h"

namespace twingrad::detail {

struct DifferenceResult {
  std::optional<Finding> wrong;
  std::string diagnosis;
  std::optional<Finding> unjudged;
  double worst_error = 0;
  /// For each variable, or for the wrong one alone.
  std::vector<Proof> proofs;
  std::vector<ErrorMap> maps;
};

/// A diagnosis takes further probes, so it is made only if `diagnoses`.
DifferenceResult check_differences(const Level& level, const CheckOptions& options, Draws& draws,
                                   bool diagnoses);

}  // namespace twingrad::detail
