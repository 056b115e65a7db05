// Quasi-Newton steps with a dense inverse Hessian, which takes 8 n² bytes for n parameters. Where
// that fits, it goes many digits further than `LBFGS`. quasi_newton.h has its `step`.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "twingrad/train/optim/quasi_newton.h"

namespace twingrad {

/// The self-scaled ones are those of Urbán, Stefanou and Pons (2025).
enum class HessianUpdate { kSelfScaledBroyden, kSelfScaledBFGS, kBFGS };

/// The numbers mean what they do in `LBFGSOptions`.
struct BFGSOptions {
  double lr = 1;
  std::int64_t max_iter = 20;
  std::int64_t max_eval = 0;
  double tolerance_grad = 1e-12;
  double tolerance_change = 1e-15;
  HessianUpdate update = HessianUpdate::kSelfScaledBroyden;
};

using BFGSResult = StepResult;

class BFGS final : public QuasiNewton {
 public:
  explicit BFGS(const TensorList& parameters, const BFGSOptions& options = {});
  explicit BFGS(std::initializer_list<Tensor> parameters) : BFGS(TensorList(parameters)) {}

  /// They may be changed between steps.
  BFGSOptions& options() { return options_; }

  void exchange(StateExchange& state) override;

 private:
  /// The inverse Hessian is scale matrix + leftᵀ right. That update waits for the next product with
  /// the matrix, so that an iteration passes over it only once.
  struct Model {
    Tensor matrix;
    double scale = 1;
    Tensor left;
    Tensor right;
  };

  double& lr_of(std::size_t /*group*/) override { return options_.lr; }
  Settings settings() const override;
  bool is_informed() const override { return model_.matrix.defined(); }
  Tensor direction_from(const Tensor& gradient) override;
  void remember(Pair pair, double expected, const Tensor& gradient) override;
  void forget() override { model_ = {}; }

  /// The inverse Hessian times each, as rows.
  Tensor products(const Tensor& first, const Tensor& second);

  BFGSOptions options_;
  Model model_;
  /// The gradient that `remember` got, and its direction.
  Tensor last_gradient_;
  Tensor last_direction_;
};

}  // namespace twingrad
