// Minimizes a sum of squares, by Gauss-Newton steps that a damping keeps safe:
//
//   LevenbergMarquardt fit({a, b});
//   fit.step([&] { return a * exp(b * t) - measured; });
//
// For m residuals and n parameters, it holds their Jacobian in float64, and solves a system of
// min(m, n) equations.
#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>

#include "twingrad/train/optim/optimizer.h"

namespace twingrad {

struct LevenbergMarquardtOptions {
  /// Multiplies each step.
  double lr = 1;
  /// Jacobians in one call to `step`.
  std::int64_t max_iter = 100;
  /// A call ends when a step that is hardly damped would lower the loss by less than this share of
  /// it, or by less than its rounding.
  double tolerance_change = 0;
  /// At the start, as a share of the largest curvature.
  double damping = 1e-3;
  /// Damps each parameter by its own recent curvature, so that their units do not matter (Moré,
  /// 1978). By default it does unless there are more parameters than residuals, as in a network.
  std::optional<bool> scale_parameters{};
};

class LevenbergMarquardt final : public Optimizer {
 public:
  /// It returns the residuals in any shape, and runs no backward pass.
  using Closure = std::function<Tensor()>;

  explicit LevenbergMarquardt(const TensorList& parameters,
                              const LevenbergMarquardtOptions& options = {});
  explicit LevenbergMarquardt(std::initializer_list<Tensor> parameters)
      : LevenbergMarquardt(TensorList(parameters)) {}

  /// They may be changed between steps.
  LevenbergMarquardtOptions& options() { return options_; }

  /// The loss is the sum of the squares. If this throws, the parameters are those of the last
  /// finished iteration.
  StepResult step(const Closure& closure);

  void exchange(StateExchange& state) override;

 private:
  void step() override;
  double& lr_of(std::size_t /*group*/) override { return options_.lr; }
  Tensor units_for(const Tensor& jacobian);

  LevenbergMarquardtOptions options_;
  /// 0 before the first iteration, and after a call that has converged.
  double damping_ = 0;
  /// The length of each column of the Jacobian. It at most halves in an iteration.
  Tensor lengths_;
};

}  // namespace twingrad
