#pragma once

#include <benchmark/benchmark.h>

#include "device_flag.h"
#include "twingrad/core/device.h"

/// Runs the registered benchmarks on `--device NAME`, and returns the exit status.
inline int run_benchmarks(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  return on_chosen_device(argc, argv, [] {
    benchmark::AddCustomContext("device", to_string(twingrad::default_device()));
    benchmark::RunSpecifiedBenchmarks();
    benchmark::Shutdown();
    return 0;
  });
}

/// Each iteration includes the wait for its results.
template <class Step>
void time_steps(benchmark::State& state, const Step& step) {
  const twingrad::Device device = twingrad::default_device();
  twingrad::synchronize(device);
  while (state.KeepRunning()) {
    benchmark::DoNotOptimize(step());
    if (!device.is_cpu()) twingrad::synchronize(device);
  }
}
