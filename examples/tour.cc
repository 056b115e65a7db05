// What `make run` shows: a gradient at zeros by both paths, the verifier, and a network that learns
// from its own second derivative.
#include <twingrad/twingrad.h>

#include <bit>
#include <cstdio>
#include <iostream>
#include <numbers>

#include "common/command_line.h"

ABSL_FLAG(examples::Count, steps, 3000, "training steps of the network");

namespace tg = twingrad;

namespace {

using std::numbers::pi;

void show_gradient_at_zeros() {
  std::cout << "1. The gradient of sum(cumprod(x)) at zeros\n";
  for (const tg::Tensor& x : {tg::tensor({3.0, 0.0, 5.0, 2.0}), tg::tensor({2.0, 0.0, 4.0, 0.0})}) {
    std::cout << "   x          " << x << "\n";
    const tg::Tensor y = tg::sum(tg::cumprod(x.requires_grad_(), 0));
    std::cout << "   kernel     " << tg::grad(y, x, {.retain_graph = true}) << "\n"
              << "   composite  " << tg::grad(y, x, {.backward = tg::Backward::kComposite})
              << "\n\n";
  }
}

void show_verifier() {
  std::cout << "2. The verifier on cumprod(x) / y, with two zeros in x, to third order\n"
            << tg::gradcheck(
                   [](const tg::Tensor& x, const tg::Tensor& y) { return tg::cumprod(x, 0) / y; },
                   {tg::tensor({2.0, 0.0, 4.0, 0.0}), tg::tensor({1.5, -2.0, 0.5, 3.0})},
                   {.order = 3})
            << "\n";
}

// The exact solution is u = sin(πx). The network sees only the equation and the boundary.
void train_physics_informed_network(int steps) {
  std::cout << "3. A network solves u_xx = -pi^2 sin(pi x) with u(-1) = u(1) = 0\n";
  const tg::MLP network({1, 32, 32, 1}, {.activation = tg::tanh});
  tg::Adam optimizer(network.parameters(), {.lr = 4e-3});
  tg::LRSchedule schedule(optimizer, tg::cosine_lr(steps));
  const auto column = [](std::int64_t n) { return tg::unsqueeze(tg::linspace(-1, 1, n), 1); };
  const tg::Tensor forcing = -pi * pi * tg::sin(pi * column(64));
  const tg::Tensor x = column(64);
  const tg::Tensor boundary = column(2);
  const tg::Tensor exact = tg::sin(pi * column(201));
  const auto relative_error = [&] {
    const tg::NoGradGuard no_grad;
    return (tg::norm(network(column(201)) - exact) / tg::norm(exact)).item<double>();
  };

  const auto descend = tg::compile([&] {
    const tg::Tensor u_xx = tg::taylor(network, x, tg::ones_like(x), 2)[2];
    tg::Tensor loss = tg::mse_loss(u_xx, forcing) + tg::mean(tg::square(network(boundary)));
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    return loss;
  });

  std::printf("   %5s  %9s  %9s\n", "step", "loss", "error");
  for (int step = 1; step <= steps; ++step) {
    const tg::Tensor loss = descend();
    if (step == 1 || (step % 50 == 0 && std::has_single_bit(step / 50U))) {
      std::printf("   %5d  %9.2e  %9.2e\n", step, loss.item<double>(), relative_error());
    }
  }
  std::printf("relative L2 error: %.2e\n", relative_error());
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(argc, argv, "A short tour of twingrad. It needs no data.", [] {
    show_gradient_at_zeros();
    show_verifier();
    train_physics_informed_network(absl::GetFlag(FLAGS_steps));
  });
}
