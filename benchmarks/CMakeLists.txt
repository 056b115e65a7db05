twingrad_require(benchmark)

add_library(twingrad_workload_steps STATIC)
twingrad_sources(twingrad_workload_steps SOURCES workload_inputs.cc dense_workloads.cc
                                                 scatter_workloads.cc sparse_workloads.cc
                                                 science_workloads.cc
                         atomistic_workloads.cc transform_workloads.cc)
twingrad_configure(twingrad_workload_steps)
target_link_libraries(twingrad_workload_steps PUBLIC twingrad_benchmark_flags benchmark::benchmark)

# The rest spends its time in the workloads or in the library.
add_compile_options(${twingrad_cold})

add_library(twingrad_benchmark_flags STATIC device_flag.cc)
twingrad_configure(twingrad_benchmark_flags)
target_link_libraries(twingrad_benchmark_flags PUBLIC twingrad_device_loader PRIVATE absl::flags_parse)

twingrad_executable(twingrad_workloads workloads_main.cc)
target_link_libraries(twingrad_workloads PRIVATE twingrad_workload_steps)

twingrad_executable(twingrad_compiling compiling.cc)
target_link_libraries(twingrad_compiling PRIVATE twingrad_workload_steps)

twingrad_executable(twingrad_scaling scaling.cc)
target_link_libraries(twingrad_scaling PRIVATE benchmark::benchmark twingrad_benchmark_flags)

twingrad_executable(twingrad_variants variants.cc)
target_link_libraries(twingrad_variants PRIVATE benchmark::benchmark twingrad_benchmark_flags)

twingrad_executable(twingrad_twins twins.cc)
target_link_libraries(twingrad_twins PRIVATE absl::hash twingrad_benchmark_flags)
