// Ordinary differential equations, dy/dt = f(t, y):
//
//   Tensor path = odeint([&](const Tensor& t, const Tensor& y) { return -rate * y; }, y0, times);
//
// The steps run as a `scan`. So the derivatives are those of the computed path, at every order, for
// `y0`, the times and all that `f` captures.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class OdeMethod {
  /// Of order 5, with steps that follow an estimate of the error. It reads that on the host.
  kDormandPrince,
  /// The classical method of order 4, with fixed steps.
  kRungeKutta4,
};

struct OdeOptions {
  OdeMethod method = OdeMethod::kDormandPrince;
  /// For Runge-Kutta: the steps from each of the times to the next.
  std::int64_t steps = 1;
  /// For Dormand-Prince: each step may err by atol + rtol |y|, in the root mean square over y. By
  /// default rtol is 1e-9 in float64 and 1e-5 in float32, and atol is (rtol / 100)² times the
  /// largest element that y has had. So each element is right at its own scale.
  std::optional<double> rtol{};
  std::optional<double> atol{};
  /// More steps than that throw `ErrorCode::kNotConverged`.
  std::int64_t max_steps = 1'000'000;
  /// As for `scan`, from each of the times to the next.
  bool checkpoint = false;
};

/// y at each of the `times`, of which the first is that of `y0`, stacked along dim 0. `f` gets a
/// 0-d time in the precision of y.
Tensor odeint(const Function& f, const Tensor& y0, const Tensor& times,
              const OdeOptions& options = {});

}  // namespace twingrad
