// The third way to a derivative, besides the twins: a replay by `compile`.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

struct CompiledReport {
  bool ok() const { return fault.empty(); }

  /// The largest difference from eager execution, relative to the terms behind the values. Empty if
  /// `compile` refuses the function, as it does where floating values decide a shape.
  std::optional<double> error{};
  /// The worst element that rounding does not explain.
  std::string fault{};
};

/// Compares f's outputs, and its derivatives up to `options.order` on both paths. The inputs that
/// are not floating or complex are captured.
CompiledReport check_compiled(const Function& f, const std::vector<Value>& inputs,
                              const CheckOptions& options);

}  // namespace twingrad::detail
