// More ways to a derivative, besides the twins: a replay by `compile`, `vmap`, and another device.
// Each check compares f's outputs, and its derivatives up to `options.order` on both paths.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

struct Agreement {
  bool ok() const { return fault.empty(); }

  /// The largest difference, relative to the terms behind the values. Empty if nothing was
  /// compared, as when `compile` refuses a function in which floating values decide a shape.
  std::optional<double> error{};
  /// The worst element that rounding does not explain.
  std::string fault{};
};

/// The inputs that are not floating or complex are captured.
Agreement check_compiled(const Function& f, const std::vector<Value>& inputs,
                         const CheckOptions& options);

/// `vmap` against the loop, with all the floating inputs mapped, with each alone, and with the
/// indices too. Samples differ a little in their floating values.
Agreement check_batched(const Function& f, const std::vector<Value>& inputs,
                        const CheckOptions& options);

/// For inputs on the default device. On the CPU itself, there is nothing to compare.
Agreement check_against_cpu(const Function& f, const std::vector<Value>& inputs,
                            const CheckOptions& options);

}  // namespace twingrad::detail
