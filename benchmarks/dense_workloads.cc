#include <numbers>
#include <span>

#include "workload.h"

namespace workloads {
namespace {

using tg::Tensor;

void descend(const Tensors& parameters, std::span<const Tensor> gradients) {
  const tg::NoGradGuard no_grad;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    parameters[i].sub_(gradients[i], {.alpha = 0.01});
  }
}

Step as_graph(const Step& step) {
  const tg::Graph graph([&](const Tensors& /*none*/) { return step(); }, {});
  return [graph] { return graph({}); };
}

// 3,000 scalar operations: the cost of the tape itself.
Step scalar_chain() {
  const auto leaf = [](double value) { return tg::tensor(value).requires_grad_(); };
  return [a = leaf(0.9), c = leaf(0.1), start = leaf(0.5)] {
    Tensor y = start;
    for (int i = 0; i < 1000; ++i) y = tg::sin(y) * a + c;
    return with_gradients(y, {a, c, start});
  };
}

Step scalar_chain_graph() { return as_graph(scalar_chain()); }

// The gradients come from `evaluation`, which gives the loss first.
Step tiny_mlp_with(Step (*evaluation)(const Step&)) {
  const Tensors p = layers({2, 16, 16, 1});
  const Step evaluate = evaluation([x = uniform(1, {32, 2}), target = uniform(2, {32, 1}), p] {
    return with_gradients(tg::mse_loss(mlp(p, x, tg::tanh), target), p);
  });
  return [evaluate, p] {
    Tensors results = evaluate();
    descend(p, std::span(results).subspan(1));
    results.resize(1);
    return results;
  };
}

Step tiny_mlp() {
  return tiny_mlp_with([](const Step& f) { return f; });
}
Step tiny_mlp_graph() { return tiny_mlp_with(as_graph); }

Step cumprod_grad() {
  const tg::Shape shape{2048, 1024};
  const Tensor x = tg::where(integers(2, shape, 2048) == 0, 0, uniform(1, shape, 0.05, 1));
  return forward_and_backward([](const Tensor& v) { return tg::cumprod(v, 1); }, x,
                              uniform(3, shape));
}

Step divide_double_grad() {
  const tg::Shape shape{2048, 1024};
  return [x = uniform(1, shape).requires_grad_(), y = uniform(2, shape, 1, 2).requires_grad_(),
          g = uniform(3, shape).requires_grad_(), u = uniform(4, shape), v = uniform(5, shape)] {
    const Tensors first = tg::grad(x / y, {x, y}, {.grad_outputs = g, .create_graph = true});
    return tg::grad(first, {x, y, g}, {.grad_outputs = {u, v}});
  };
}

Step mlp_step() {
  return [x = uniform(1, {256, 784}), labels = integers(2, {256}, 10),
          p = layers({784, 512, 512, 10})] {
    const Tensor loss = tg::cross_entropy(mlp(p, x, tg::relu), labels);
    const Tensors gradients = tg::grad(loss, p);
    descend(p, gradients);
    return Tensors{loss.detach(), gradients[0]};
  };
}

// The residual of Burgers' equation, and its parameter gradients: three nested backward passes.
Step pinn_burgers() {
  const tg::Shape points{10'000, 1};
  return
      [x = uniform(1, points).requires_grad_(), t = uniform(2, points, 0.5, 0.5).requires_grad_(),
       ones = tg::ones(points), p = layers({2, 20, 20, 20, 20, 20, 20, 20, 20, 1}, 2)] {
        const tg::GradOptions nested{.grad_outputs = ones, .create_graph = true};
        const Tensor u = mlp(p, tg::cat({x, t}, 1), tg::tanh);
        const Tensors first = tg::grad(u, {x, t}, nested);
        const Tensor u_xx = tg::grad(first[0], x, nested);
        const Tensor residual = first[1] + u * first[0] - 0.01 / std::numbers::pi * u_xx;
        return with_gradients(tg::mean(tg::square(residual)), p);
      };
}

}  // namespace

Tensor mlp(const Tensors& parameters, Tensor h, Tensor (*activation)(const Tensor&)) {
  for (std::size_t k = 0; k < parameters.size(); k += 2) {
    h = tg::linear(k == 0 ? h : activation(h), parameters[k], parameters[k + 1]);
  }
  return h;
}

Step forward_and_backward(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                          const Tensor& cotangent) {
  return [f, x = x.requires_grad_(), cotangent] {
    const Tensor y = f(x);
    return Tensors{y.detach(), tg::grad(y, x, {.grad_outputs = cotangent})};
  };
}

Tensors with_gradients(const Tensor& value, const Tensors& inputs) {
  Tensors results = tg::grad(value, inputs);
  results.insert(results.begin(), value.detach());
  return results;
}

std::vector<Workload> dense_workloads() {
  return {{"scalar_chain", scalar_chain, scalar_chain_graph},
          {"tiny_mlp", tiny_mlp, tiny_mlp_graph},
          {"cumprod_grad", cumprod_grad},
          {"divide_double_grad", divide_double_grad},
          {"mlp_step", mlp_step},
          {"pinn_burgers", pinn_burgers}};
}

}  // namespace workloads
