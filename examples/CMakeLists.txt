find_package(ZLIB REQUIRED)

add_library(twingrad_example_parts STATIC common/adam.cc common/command_line.cc common/mlp.cc)
twingrad_configure(twingrad_example_parts)
target_link_libraries(twingrad_example_parts PUBLIC twingrad::twingrad PRIVATE absl::strings)

function(twingrad_example name)
  twingrad_executable(${name} ${name}.cc ${ARGN})
  target_link_libraries(${name} PRIVATE twingrad_example_parts)
endfunction()

twingrad_example(tour)
twingrad_example(force_field common/clusters.cc)
twingrad_example(conductivity)
twingrad_example(fashion_mnist common/idx.cc)
target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)
