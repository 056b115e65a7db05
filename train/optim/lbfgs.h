// Limited-memory BFGS. It keeps 2 history_size float64 copies of the parameters, which all form one
// group. quasi_newton.h has its `step`.
#pragma once

#include <cstdint>
#include <deque>
#include <initializer_list>

#include "twingrad/train/optim/quasi_newton.h"

namespace twingrad {

/// PyTorch's defaults, except that the line search is on.
struct LBFGSOptions {
  /// The first step that each line search tries.
  double lr = 1;
  /// For one call to `step`. The line search that reaches `max_eval` is finished first; 0 means
  /// 1.25 max_iter.
  std::int64_t max_iter = 20;
  std::int64_t max_eval = 0;
  /// A call ends when no element of the gradient is larger than the first, or when the loss, its
  /// slope or every parameter changes by less than the second. Where the largest gradient so far,
  /// the largest fall of the loss or the largest parameter is below 1, its bound shrinks with it.
  double tolerance_grad = 1e-7;
  double tolerance_change = 1e-9;
  std::int64_t history_size = 100;
  /// Without the strong Wolfe line search, each step is `lr` times the direction; the first is
  /// shorter.
  bool line_search = true;
};

using LBFGSResult = StepResult;

class LBFGS final : public QuasiNewton {
 public:
  explicit LBFGS(const TensorList& parameters, const LBFGSOptions& options = {});
  explicit LBFGS(std::initializer_list<Tensor> parameters) : LBFGS(TensorList(parameters)) {}

  /// They may be changed between steps.
  LBFGSOptions& options() { return options_; }

  void exchange(StateExchange& state) override;

 private:
  double& lr_of(std::size_t /*group*/) override { return options_.lr; }
  Settings settings() const override;
  bool is_informed() const override { return !history_.empty(); }
  Tensor direction_from(const Tensor& gradient) override;
  void remember(Pair pair, double expected, const Tensor& gradient) override;
  void forget() override { history_.clear(); }

  LBFGSOptions options_;
  std::deque<Pair> history_;
};

}  // namespace twingrad
