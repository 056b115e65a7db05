// Limited-memory BFGS, for a loss that is the same function in every evaluation:
//
//   lbfgs.step([&] {
//     Tensor loss = loss_of(model);
//     loss.backward();
//     return loss;
//   });
//
// It keeps 2 history_size float64 copies of the parameters, which all form one group.
#pragma once

#include <cstdint>
#include <deque>
#include <functional>

#include "twingrad/train/optim/optimizer.h"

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

struct LBFGSResult {
  /// At the parameters that the call left.
  double loss = 0;
  std::int64_t iterations = 0;
  std::int64_t evaluations = 0;
  /// Whether the call ended at a tolerance, or could not lower the loss, rather than at a limit.
  bool converged = false;
};

class LBFGS final : public Optimizer {
 public:
  /// It runs the backward pass, and returns the loss as one real number. The gradients are cleared
  /// before each call.
  using Closure = std::function<Tensor()>;

  explicit LBFGS(const TensorList& parameters, const LBFGSOptions& options = {});
  explicit LBFGS(std::initializer_list<Tensor> parameters) : LBFGS(TensorList(parameters)) {}

  /// They may be changed between steps.
  LBFGSOptions& options() { return options_; }

  /// A loss that is not finite is an error, unless the line search can back away from it. If this
  /// throws, the parameters are those of the last finished iteration.
  LBFGSResult step(const Closure& closure);
  void exchange(StateExchange& state) override;

 private:
  /// One move of the parameters, and what it did to the gradient.
  struct Pair {
    Pair(Tensor moved, Tensor changed);

    Tensor move;
    Tensor change;
    double curvature;
  };

  void step() override;
  double& lr_of(std::size_t /*group*/) override { return options_.lr; }
  Tensor direction_from(const Tensor& gradient) const;
  void remember(Pair pair);

  LBFGSOptions options_;
  std::deque<Pair> history_;
  std::int64_t iterations_ = 0;
  /// The largest element of a gradient so far, and the largest fall of the loss; at most 1.
  double gradient_scale_ = 0;
  double loss_scale_ = 0;
};

}  // namespace twingrad
