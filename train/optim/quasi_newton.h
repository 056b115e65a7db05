// What `LBFGS` and `BFGS` share: a line search along the direction that a model of the loss gives,
// and the rules for when to stop. The loss must be the same function in every evaluation:
//
//   optimizer.step([&] {
//     Tensor loss = loss_of(model);
//     loss.backward();
//     return loss;
//   });
#pragma once

#include <cstdint>
#include <functional>

#include "twingrad/train/optim/optimizer.h"

namespace twingrad {

class QuasiNewton : public Optimizer {
 public:
  /// It runs the backward pass, and returns the loss as one real number. The gradients are cleared
  /// before each call.
  using Closure = std::function<Tensor()>;

  /// A loss that is not finite is an error, unless the line search can back away from it. If this
  /// throws, the parameters are those of the last finished iteration.
  StepResult step(const Closure& closure);

 protected:
  /// As in `LBFGSOptions`.
  struct Settings {
    double lr;
    std::int64_t max_iter;
    std::int64_t max_eval;
    double tolerance_grad;
    double tolerance_change;
    bool line_search;
  };

  /// One move of the parameters, and what it did to the gradient. All vectors are float64.
  struct Pair {
    Pair(Tensor moved, Tensor changed);

    Tensor move;
    Tensor change;
    double curvature;
  };

  static void require_valid(const Settings& settings);

  /// Lists the counts that are kept here.
  void exchange_progress(StateExchange& state);

 private:
  void step() override;

  /// Refuses options that are not valid.
  virtual Settings settings() const = 0;
  /// Whether the model has seen a move.
  virtual bool is_informed() const = 0;
  /// Minus the gradient, times the model's inverse Hessian.
  virtual Tensor direction_from(const Tensor& gradient) = 0;
  /// `expected` is the curvature that the model had along the move, or NaN if that is not known.
  virtual void remember(Pair pair, double expected, const Tensor& gradient) = 0;
  virtual void forget() = 0;

  std::int64_t iterations_ = 0;
  /// The largest element of a gradient so far, and the largest fall of the loss; at most 1.
  double gradient_scale_ = 0;
  double loss_scale_ = 0;
};

}  // namespace twingrad
