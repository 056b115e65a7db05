// Newton's method, for several independent systems at once. A row of a matrix is one of them.
#pragma once

#include <cstdint>
#include <optional>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

/// As in `RootOptions`.
struct NewtonSettings {
  std::optional<double> tolerance{};
  std::int64_t max_iterations = 0;
  bool line_search = true;
  /// Whether the start is a user's answer, which is only checked.
  bool only_checks = false;
};

using Residual = absl::FunctionRef<Tensor(const Tensor& x)>;
/// The d with J d = r, for the Jacobian at x. A row of zeros in r gives one in d.
using NewtonStep = absl::FunctionRef<Tensor(const Tensor& x, const Tensor& r)>;

/// `rounding` tells how much of each element of f(x) is rounding.
Tensor newton(Residual f, Residual rounding, NewtonStep step, const Tensor& start,
              const NewtonSettings& settings);

}  // namespace twingrad::detail
