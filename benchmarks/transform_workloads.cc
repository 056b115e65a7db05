// Whole Jacobians and differential operators.
#include <cmath>

#include "workload.h"

namespace workloads {
namespace {

using tg::Tensor;

// The last bias has no effect on a derivative for the points.
Tensors but_last(Tensors tensors) {
  tensors.pop_back();
  return tensors;
}

Tensors constants(Tensors tensors) {
  for (Tensor& x : tensors) x = x.detach();
  return tensors;
}

// The gradients of one point's `loss` for the weights of the network u, at each of 1,024 points.
Step per_sample(Tensor (*loss)(const tg::Function& u, const Tensor& x)) {
  return [loss, xs = uniform(1, {1024, 2}), p = constants(layers({2, 32, 32, 1}, 2))] {
    const auto gradients = [&](const Tensor& x) {
      const auto of_weights = [&](const Tensors& weights) {
        return loss([&](const Tensor& at) { return tg::select(mlp(weights, at, tg::tanh), 0, 0); },
                    x);
      };
      return but_last(tg::value_and_grad(of_weights, p).derivative);
    };
    return tg::vmap(gradients, {xs});
  };
}

Step per_sample_grads() {
  return per_sample(
      [](const tg::Function& u, const Tensor& x) { return tg::square(u({x})[0] - 1); });
}

Step gauss_newton() {
  return per_sample(
      [](const tg::Function& u, const Tensor& x) { return tg::laplacian(u, x).laplacian; });
}

// A curve fit.
Step tall_jacobian() {
  return [start = tg::tensor({1.0F, 0.3F, 2.0F, 0.1F}), t = uniform(1, {50'000}, 2.5, 2.5)] {
    const auto curve = [&](const Tensor& parameters) {
      const auto p = [&](int i) { return tg::select(parameters, 0, i); };
      return p(0) * tg::exp(-p(1) * t) * tg::sin(p(2) * t + p(3));
    };
    return Tensors{tg::jacobian(curve, start)};
  };
}

Step dense_hessian() {
  return [x = uniform(1, {500}), a = uniform(2, {500, 500}, 0.1)] {
    return Tensors{
        tg::hessian([&](const Tensor& at) { return tg::logsumexp(tg::matmul(a, at), 0); }, x)};
  };
}

// The loss of Poisson's equation.
Step laplacian_50d() {
  return [xs = uniform(1, {512, 50}), p = layers({50, 64, 64, 64, 1}, 2)] {
    const auto u = [&](const Tensor& x) { return mlp(p, x, tg::tanh); };
    const Tensor lap = tg::vmap([&](const Tensor& x) { return tg::laplacian(u, x).laplacian; }, xs);
    return with_gradients(tg::mean(tg::square(lap - 1)), but_last(p));
  };
}

// The loss of a plate. In the plane, Δ²u is 8/9 of the sum of three fourth derivatives.
Step biharmonic() {
  const float rise = std::sqrt(0.75F);
  return [x = uniform(1, {2000, 2}), p = layers({2, 32, 32, 32, 32, 1}, 2),
          directions = tg::tensor({{1.0F, 0.0F}, {0.5F, rise}, {-0.5F, rise}})] {
    const auto u = [&](const Tensor& at) { return mlp(p, at, tg::tanh); };
    const auto fourth = [&](const Tensor& v) {
      return tg::taylor(u, x, tg::broadcast_to(v, x.shape()), 4)[4];
    };
    const Tensor residual = tg::sum(tg::vmap(fourth, directions), 0) * (8.0 / 9) - 1;
    return with_gradients(tg::mean(tg::square(residual)), but_last(p));
  };
}

}  // namespace

std::vector<Workload> transform_workloads() {
  return {{"per_sample_grads", per_sample_grads}, {"gauss_newton", gauss_newton},
          {"tall_jacobian", tall_jacobian},       {"dense_hessian", dense_hessian},
          {"laplacian_50d", laplacian_50d},       {"biharmonic", biharmonic}};
}

}  // namespace workloads
