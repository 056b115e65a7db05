// A finite-element inverse problem. Heat flows through a square plate whose edge is held at 0:
//
//   -div(k grad u) = f
//
// From the temperatures u under a few loads f, this recovers the conductivity k of each element.
// The gradient runs back through the sparse solve and the assembly.
#include <twingrad/twingrad.h>

#include <cstdio>
#include <stdexcept>

#include "common/command_line.h"

ABSL_FLAG(examples::Count, elements, 24, "elements along each side");
ABSL_FLAG(examples::Count, steps, 500, "optimizer steps");
ABSL_FLAG(examples::Count, seed, 0, "seed of the loads");

namespace {

namespace tg = twingrad;

// Bilinear elements on an n × n grid. Only the inner nodes are unknowns.
class Plate {
 public:
  explicit Plate(std::int64_t n) {
    // [elements, 4]: the grid lines on which each element's corners lie, anticlockwise.
    const tg::Tensor element = tg::unsqueeze(tg::arange(n * n), 1);
    const tg::Tensor x = element % n + tg::tensor({0, 1, 1, 0});
    const tg::Tensor y = tg::div(element, n, {tg::Rounding::kFloor}) + tg::tensor({0, 0, 1, 1});
    const tg::Tensor inner = tg::logical_and(x % n != 0, y % n != 0);
    const tg::Tensor node = tg::where(inner, (y - 1) * (n - 1) + x - 1, 0);

    const auto as_rows = [](const tg::Tensor& t) { return tg::unsqueeze(t, 2); };
    const auto as_columns = [](const tg::Tensor& t) { return tg::unsqueeze(t, 1); };
    const tg::Shape pairs{n * n, 4, 4};
    const tg::Tensor indices = tg::stack(
        {tg::broadcast_to(as_rows(node), pairs), tg::broadcast_to(as_columns(node), pairs)});
    const std::int64_t unknowns = (n - 1) * (n - 1);
    layout_ = tg::sparse_pattern(tg::reshape(indices, {2, -1}), {unknowns, unknowns});

    const tg::Tensor unit =
        tg::tensor({{4, -1, -2, -1}, {-1, 4, -1, -2}, {-2, -1, 4, -1}, {-1, -2, -1, 4}},
                   {.dtype = tg::kFloat64}) /
        6;
    stiffness_ = tg::where(tg::logical_and(as_rows(inner), as_columns(inner)), unit, 0);
  }

  tg::Tensor temperatures(const tg::Tensor& conductivity, const tg::Tensor& loads) const {
    const tg::Tensor terms = tg::flatten(tg::reshape(conductivity, {-1, 1, 1}) * stiffness_);
    return tg::solve(tg::assemble(layout_.pattern, layout_.slots, terms), loads);
  }

 private:
  tg::PatternAndSlots layout_;
  tg::Tensor stiffness_;  // [elements, 4, 4], at conductivity 1.
};

double relative_error(const tg::Tensor& x, const tg::Tensor& truth) {
  return (tg::norm(x - truth) / tg::norm(truth)).item<double>();
}

void recover(int n, int steps) {
  if (n < 2) throw std::invalid_argument("--elements must be 2 or more");
  const Plate plate(n);
  const tg::Tensor x = tg::linspace(0, 1, n, {.dtype = tg::kFloat64});
  const tg::Tensor truth =
      1 + 2 * tg::exp(-20 * (tg::square(x - 0.6) + tg::square(tg::unsqueeze(x, 1) - 0.35)));
  const tg::Tensor loads = tg::randn({(n - 1) * (n - 1), 8}, {.dtype = tg::kFloat64});
  const tg::Tensor measured = plate.temperatures(truth, loads);

  const tg::Tensor log_k = tg::zeros_like(truth).requires_grad_();
  tg::Adam optimizer(log_k, {.lr = 0.06});
  tg::LRSchedule schedule(optimizer, tg::cosine_lr(steps));
  std::printf("conductivity error at the start: %.4f\n", relative_error(tg::exp(log_k), truth));
  const auto descend = tg::compile([&] {
    tg::Tensor loss = tg::mse_loss(plate.temperatures(tg::exp(log_k), loads), measured);
    loss.backward();
    optimizer.step();
    optimizer.zero_grad();
    schedule.step();
    return loss;
  });
  for (int step = 1; step <= steps; ++step) {
    const tg::Tensor loss = descend();
    if (step % 100 == 0) std::printf("step %4d  loss %.2e\n", step, loss.item<double>());
  }
  std::printf("conductivity error: %.4f\n", relative_error(tg::exp(log_k), truth));
}

}  // namespace

int main(int argc, char** argv) {
  return examples::run_example(
      argc, argv, "Recovers a plate's conductivity from its temperatures, by finite elements.", [] {
        tg::manual_seed(absl::GetFlag(FLAGS_seed));
        recover(absl::GetFlag(FLAGS_elements), absl::GetFlag(FLAGS_steps));
      });
}
