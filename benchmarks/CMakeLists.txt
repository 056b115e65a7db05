find_package(benchmark CONFIG REQUIRED)

twingrad_executable(twingrad_workloads workloads_main.cc workload_inputs.cc dense_workloads.cc
                    scatter_workloads.cc sparse_workloads.cc)
target_link_libraries(twingrad_workloads PRIVATE benchmark::benchmark)

twingrad_executable(twingrad_scaling scaling.cc)
target_link_libraries(twingrad_scaling PRIVATE benchmark::benchmark)
