// What compiling costs. NAME/first_call times a recording, its passes and one replay, and counts
// the most host memory that a step holds beyond its inputs. chain/N shows how that time grows.
// neighbours/N/1 gives each call of a force field another number of edges near N, and /0 the same.
#include "device_main.h"
#include "workload.h"

namespace {

namespace tg = twingrad;

double peak_megabytes(const workloads::Step& step, std::int64_t inputs) {
  tg::reset_peak_memory();
  step();
  return static_cast<double>(tg::memory_stats().peak_bytes - inputs) / 1e6;
}

void first_call(benchmark::State& state, const workloads::Workload& workload) {
  const workloads::Step eager = workload.prepare();
  eager();  // Fills the caches of sparse patterns.
  const std::int64_t inputs = tg::memory_stats().allocated_bytes;
  state.counters["eager_MB"] = peak_megabytes(eager, inputs);
  {
    const workloads::Step compiled = tg::compile(eager);
    state.counters["first_call_MB"] = peak_megabytes(compiled, inputs);
    state.counters["replay_MB"] = peak_megabytes(compiled, inputs);
  }
  time_steps(state, [&] { return tg::compile(eager)(); });
}

// Layers that fuse, and between them a scan that does not; forward and backward.
void chain(benchmark::State& state) {
  const tg::Tensor x = workloads::uniform(1, {8, 4});
  const workloads::Tensors p = workloads::layers({4, 4});
  const auto step = [&] {
    tg::Tensor h = x;
    for (std::int64_t i = 0; i < state.range(0); ++i)
      h = tg::cumsum(tg::sin(tg::linear(h, p[0], p[1])) * 0.5, 1);
    return workloads::with_gradients(tg::sum(h), p);
  };
  time_steps(state, [&] { return tg::compile(step)(); });
  state.counters["per_layer"] = {
      static_cast<double>(state.range(0)),
      benchmark::Counter::kIsIterationInvariantRate | benchmark::Counter::kInvert};
}

void neighbours(benchmark::State& state) {
  constexpr std::int64_t kLists = 101;
  const std::int64_t edges = state.range(0);
  const std::int64_t atoms = edges / 25;
  const workloads::Tensors p = workloads::layers({3, 16, 16});
  const tg::Tensor positions = workloads::uniform(1, {atoms, 3}).requires_grad_();
  const auto forces = tg::compile([&](const tg::Tensor& source, const tg::Tensor& target) {
    const tg::Tensor offsets =
        tg::index_select(positions, 0, source) - tg::index_select(positions, 0, target);
    const tg::Tensor sums = tg::scatter_sum(workloads::mlp(p, offsets, tg::silu), target,
                                            {.dim = 0, .dim_size = atoms});
    return tg::grad(tg::mean(tg::square(sums)), positions);
  });
  std::vector<std::pair<tg::Tensor, tg::Tensor>> lists;
  for (std::int64_t k = 0; k < kLists; ++k) {
    const std::int64_t length = edges + state.range(1) * (k * 37 % kLists - kLists / 2);
    lists.emplace_back(tg::randint(atoms, {length}), tg::randint(atoms, {length}));
  }
  std::int64_t call = 0;
  time_steps(state, [&] { return std::apply(forces, lists[call++ % kLists]); });
  state.counters["recordings"] = static_cast<double>(forces.stats().recordings);
  state.counters["eager_calls"] = static_cast<double>(forces.stats().eager_calls);
}

}  // namespace

int main(int argc, char** argv) {
  for (const workloads::Workload& workload : workloads::all_workloads()) {
    benchmark::RegisterBenchmark((workload.name + "/first_call").c_str(), first_call, workload)
        ->Unit(benchmark::kMillisecond);
  }
  benchmark::RegisterBenchmark("chain", chain)
      ->RangeMultiplier(4)
      ->Range(64, 16384)
      ->Unit(benchmark::kMillisecond);
  benchmark::RegisterBenchmark("neighbours", neighbours)
      ->ArgsProduct({{1000, 5000, 50000}, {0, 1}})
      ->Iterations(1000)
      ->Unit(benchmark::kMicrosecond);
  return run_benchmarks(argc, argv);
}
