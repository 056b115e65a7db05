// A loop, decompositions, Fourier transforms and convolutions.
#include "workload.h"

namespace workloads {
namespace {

using tg::Tensor;

// 2,000 Runge-Kutta steps of Lotka and Volterra's equations, and the gradient for their rates.
Step ode_rollout() {
  return [p = tg::tensor({1.5, 1.0, 3.0, 1.0}).requires_grad_(),
          start = tg::ones({2}, {tg::kFloat64})] {
    const auto f = [&](const Tensor& y) {
      return tg::stack({p[0] * y[0] - p[1] * y[0] * y[1], p[3] * y[0] * y[1] - p[2] * y[1]});
    };
    const auto step = [&](const Tensor& y) {
      const double h = 0.005;
      const Tensor k1 = f(y);
      const Tensor k2 = f(y + h / 2 * k1);
      const Tensor k3 = f(y + h / 2 * k2);
      return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + f(y + h * k3));
    };
    return with_gradients(tg::sum(tg::scan(step, start, {.length = 2000}).last), {p});
  };
}

// The marginal likelihood of 1,024 points.
Step gaussian_process() {
  const auto column = [](std::uint64_t seed) {
    return tg::cast(uniform(seed, {1024, 1}, 4), tg::kFloat64).requires_grad_();
  };
  return [x = column(1), y = column(2), identity = tg::eye(1024, {tg::kFloat64})] {
    const Tensor factor =
        tg::cholesky(tg::exp(-8 * tg::square(x - tg::transpose(x, 0, 1))) + 0.1 * identity);
    const Tensor whitened = tg::solve_triangular(factor, y, {.upper = false});
    return with_gradients(
        0.5 * tg::sum(tg::square(whitened)) + tg::sum(tg::log(tg::diagonal(factor))), {x, y});
  };
}

// The spectral convolution of a neural operator, on 12 by 12 modes.
Step fourier_layer() {
  return [x = uniform(1, {8, 32, 64, 64}).requires_grad_(),
          real = uniform(2, {32, 32, 12, 12}).requires_grad_(),
          imaginary = uniform(3, {32, 32, 12, 12}).requires_grad_()] {
    const Tensor low = tg::rfft2(x)[{tg::kEllipsis, tg::Slice(0, 12), tg::Slice(0, 12)}];
    const Tensor modes = tg::einsum("bixy,ioxy->boxy", {low, tg::complex(real, imaginary)});
    return with_gradients(tg::mean(tg::square(tg::irfft2(modes, {.s = {64, 64}}))),
                          {x, real, imaginary});
  };
}

Step convolution() {
  return [x = uniform(1, {16, 32, 32, 32}).requires_grad_(),
          w = uniform(2, {32, 32, 3, 3}, 0.1).requires_grad_()] {
    return with_gradients(tg::mean(tg::square(tg::conv2d(x, w, {}, {.padding = 1}))), {x, w});
  };
}

}  // namespace

std::vector<Workload> science_workloads() {
  return {{"ode_rollout", ode_rollout},
          {"gaussian_process", gaussian_process},
          {"fourier_layer", fourier_layer},
          {"convolution", convolution}};
}

}  // namespace workloads
