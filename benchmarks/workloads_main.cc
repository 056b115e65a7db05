// Registers each workload as NAME/eager and NAME/compiled. Where the latter uses a `Graph`,
// NAME/recorded has the time under `compile`. The counters checksum0, checksum1, ... describe the
// results of the third step from a fresh state, so that a peer can confirm that it did the same
// work.
#include "device_main.h"
#include "workload.h"

namespace {

void run(benchmark::State& state, const std::function<workloads::Step()>& prepare) {
  const workloads::Step step = prepare();
  step();
  step();
  int index = 0;
  for (const twingrad::Tensor& result : step()) {
    state.counters["checksum" + std::to_string(index++)] = workloads::checksum(result);
  }
  time_steps(state, step);
}

}  // namespace

int main(int argc, char** argv) {
  benchmark::AddCustomContext("simd_target", twingrad::simd_target());
  for (const workloads::Workload& workload : workloads::all_workloads()) {
    const auto add = [&](const char* mode, const std::function<workloads::Step()>& prepare) {
      benchmark::RegisterBenchmark((workload.name + mode).c_str(), run, prepare)
          ->Unit(benchmark::kMicrosecond);
    };
    add("/eager", workload.prepare);
    if (workload.prepare_graph != nullptr) add("/compiled", workload.prepare_graph);
    add(workload.prepare_graph != nullptr ? "/recorded" : "/compiled",
        [prepare = workload.prepare] { return twingrad::compile(prepare()); });
  }
  return run_benchmarks(argc, argv);
}
