#pragma once

#include <string>
#include <vector>

#include "twingrad/autograd/op/arguments.h"
#include "twingrad/verify/cross/checks.h"
#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

struct SampleReport {
  /// The call, with each tensor as its dtype and shape.
  std::string call;
  CheckReport report;
  /// A compiled replay, the transforms, and the CPU if that is not the default device.
  std::vector<CrossCheck> others{};
};

/// Whether `check_op` has anything to check for this floating or complex dtype.
bool has_samples_in(const Op& op, DType dtype);

/// Runs the verifier on each of the op's samples, on the default device. Throws if it has none.
std::vector<SampleReport> check_op(const Op& op, DType dtype, const CheckOptions& options);

}  // namespace twingrad::detail
