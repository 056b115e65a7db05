// The two small workloads on libtorch, where Python would cost more than the ops. It takes and
// prints what time_peer.py does: libtorch_peer THREADS WORKLOAD...
#include <torch/torch.h>
#include <torch/version.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <functional>
#include <iostream>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace {

using Tensors = std::vector<torch::Tensor>;
using Step = std::function<Tensors()>;

// As in inputs.py.
torch::Tensor uniform(std::uint64_t seed, torch::IntArrayRef shape, double bound = 1) {
  std::vector<double> values(c10::multiply_integers(shape));
  std::uint64_t counter = seed << 32;
  for (double& value : values) {
    std::uint64_t state = ++counter * 0x9E3779B97F4A7C15;
    state = (state ^ state >> 30) * 0xBF58476D1CE4E5B9;
    state = (state ^ state >> 27) * 0x94D049BB133111EB;
    value = bound * (std::ldexp((state ^ state >> 31) >> 40, -23) - 1);
  }
  return torch::tensor(values, torch::kFloat32).reshape(shape);
}

Step scalar_chain() {
  Tensors leaves;
  for (const double value : {0.9, 0.1, 0.5})
    leaves.push_back(torch::full({}, value, torch::kFloat64).requires_grad_());
  return [leaves] {
    torch::Tensor y = leaves[2];
    for (int i = 0; i < 1000; ++i) y = torch::sin(y) * leaves[0] + leaves[1];
    Tensors results = torch::autograd::grad({y}, leaves);
    results.insert(results.begin(), y.detach());
    return results;
  };
}

Step tiny_mlp() {
  Tensors p;
  for (const auto& [in, out] : {std::pair(2, 16), std::pair(16, 16), std::pair(16, 1)}) {
    p.push_back(uniform(100 + p.size(), {out, in}, 1 / std::sqrt(in)).requires_grad_());
    p.push_back(uniform(100 + p.size(), {out}, 1 / std::sqrt(in)).requires_grad_());
  }
  return [p, x = uniform(1, {32, 2}), target = uniform(2, {32, 1})] {
    torch::Tensor h = x;
    for (std::size_t k = 0; k < p.size(); k += 2)
      h = torch::linear(k > 0 ? torch::tanh(h) : h, p[k], p[k + 1]);
    const torch::Tensor loss = torch::mse_loss(h, target);
    const Tensors gradients = torch::autograd::grad({loss}, p);
    const torch::NoGradGuard unrecorded;
    for (std::size_t k = 0; k < p.size(); ++k) p[k].sub_(gradients[k], 0.01);
    return Tensors{loss.detach()};
  };
}

nlohmann::json timed(const Step& step) {
  nlohmann::json row;
  step();
  step();
  for (const torch::Tensor& result : step()) {
    const torch::Tensor values = result.to(torch::kFloat64);
    row["checksums"].push_back((values * uniform(9, values.sizes())).sum().item<double>());
    row["norms"].push_back(values.norm().item<double>());
  }
  using Clock = std::chrono::steady_clock;
  std::vector<std::chrono::duration<double, std::micro>> times;
  for (const auto end = Clock::now() + std::chrono::seconds(1);
       times.size() < 5 || Clock::now() < end;) {
    const auto start = Clock::now();
    step();
    times.emplace_back(Clock::now() - start);
  }
  std::sort(times.begin(), times.end());
  row["microseconds"] = times[times.size() / 2].count();
  return row;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) return 2;
  torch::set_num_threads(std::stoi(argv[1]));
  for (const std::string& name : std::vector<std::string>(argv + 2, argv + argc)) {
    if (name != "scalar_chain" && name != "tiny_mlp") continue;
    nlohmann::json row = timed(name == "tiny_mlp" ? tiny_mlp() : scalar_chain());
    row.update({{"workload", name}, {"mode", "eager"}, {"engine", "libtorch " TORCH_VERSION}});
    std::cout << row << "\n";
  }
}
