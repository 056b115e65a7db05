add_compile_options(${twingrad_cold})

add_library(twingrad_example_parts STATIC)
twingrad_sources(twingrad_example_parts SOURCES common/command_line.cc common/run_folder.cc)
twingrad_configure(twingrad_example_parts)
target_link_libraries(twingrad_example_parts PUBLIC twingrad_device_loader absl::flags_parse absl::strings)

function(twingrad_example name)
  twingrad_executable(${name} ${name}.cc ${ARGN})
  target_link_libraries(${name} PRIVATE twingrad_example_parts)
endfunction()

twingrad_example(tour)
twingrad_example(force_field common/clusters.cc)
twingrad_example(conductivity)
twingrad_example(gcn common/graph_data.cc)

find_package(ZLIB 1.2 QUIET)
if(ZLIB_FOUND)
  twingrad_example(fashion_mnist common/idx.cc)
  target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)
else()
  message(NOTICE "zlib was not found, so the example fashion_mnist is left out")
endif()

twingrad_example(pinn_burgers common/burgers.cc common/burgers_recipes.cc
                 common/ranks.cc common/svg_plot.cc)
target_link_libraries(pinn_burgers PRIVATE Eigen3::Eigen)
if(TARGET twingrad::mpi)
  target_link_libraries(pinn_burgers PRIVATE twingrad::mpi)
  target_compile_definitions(pinn_burgers PRIVATE EXAMPLES_HAVE_MPI)
endif()
