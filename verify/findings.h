// Helpers that rank verdicts and describe what a check found.
#pragma once

#include <exception>
#include <string>
#include <vector>

#include "twingrad/verify/report.h"
#include "twingrad/verify/segment.h"

namespace twingrad::detail {

/// A failure outweighs an inconclusive verdict, and that a pass.
constexpr Verdict worse(Verdict a, Verdict b) {
  return a == Verdict::kPass || b == Verdict::kFail ? b : a;
}

/// For number i. Its `input` is the position of that number's segment.
Finding finding_at(const Segments& segments, std::size_t i, const Numbers& values,
                   const Numbers& expected);

/// The input, cotangent or output that a finding is about; empty if it is about none.
std::string subject_of(const Finding& finding, const std::vector<std::string>& input_names);

/// Such an error says nothing of the function that was checked.
bool is_out_of_memory(const std::exception& error);

}  // namespace twingrad::detail
