#include "adam.h"

#include <cmath>

namespace examples {

Adam::Adam(const std::vector<tg::Tensor>& parameters) {
  for (const tg::Tensor& p : parameters) states_.push_back({p, zeros_like(p), zeros_like(p)});
}

void Adam::step(double learning_rate) {
  constexpr double kBeta1 = 0.9;
  constexpr double kBeta2 = 0.999;
  constexpr double kEpsilon = 1e-8;
  ++steps_;
  const tg::NoGradGuard no_grad;
  for (const auto& [parameter, mean, mean_square] : states_) {
    const tg::Tensor g = parameter.grad();
    mean.mul_(kBeta1).add_(g, {.alpha = 1 - kBeta1});
    mean_square.mul_(kBeta2).add_(square(g), {.alpha = 1 - kBeta2});
    const tg::Tensor spread = sqrt(mean_square / (1 - std::pow(kBeta2, steps_))) + kEpsilon;
    parameter.sub_(mean / spread, {.alpha = learning_rate / (1 - std::pow(kBeta1, steps_))});
    parameter.zero_grad();
  }
}

}  // namespace examples
