// Helpers that rank verdicts and describe what a check found.
#pragma once

#include <string>
#include <vector>

#include "twingrad/verify/report.h"

namespace twingrad::detail {

/// A failure outweighs an inconclusive verdict, and that a pass.
constexpr Verdict worse(Verdict a, Verdict b) {
  return a == Verdict::kPass || b == Verdict::kFail ? b : a;
}

/// The input, cotangent or output that a finding is about; empty if it is about none.
std::string subject_of(const Finding& finding, const std::vector<std::string>& input_names);

}  // namespace twingrad::detail
