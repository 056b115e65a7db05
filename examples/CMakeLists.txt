add_compile_options(${twingrad_cold})

add_library(twingrad_example_parts STATIC)
twingrad_sources(twingrad_example_parts SOURCES common/command_line.cc common/run_folder.cc
                 common/svg_plot.cc)
twingrad_configure(twingrad_example_parts)
target_link_libraries(twingrad_example_parts PUBLIC twingrad_device_loader absl::flags_parse absl::strings
                                                    absl::str_format)

function(twingrad_example name)
  twingrad_executable(${name} ${name}.cc ${ARGN})
  target_link_libraries(${name} PRIVATE twingrad_example_parts)
endfunction()

twingrad_example(tour)
twingrad_example(force_field common/clusters.cc)
twingrad_example(conductivity)
twingrad_example(gcn common/graph_data.cc)

add_library(twingrad_example_potential STATIC)
twingrad_sources(twingrad_example_potential SOURCES common/crystals.cc common/painn.cc)
twingrad_configure(twingrad_example_potential)
target_link_libraries(twingrad_example_potential PUBLIC twingrad::twingrad)
twingrad_example(silicon)
target_link_libraries(silicon PRIVATE twingrad_example_potential)

find_package(ZLIB 1.2 QUIET)
if(ZLIB_FOUND)
  twingrad_example(fashion_mnist common/idx.cc)
  target_link_libraries(fashion_mnist PRIVATE ZLIB::ZLIB)
else()
  message(NOTICE "zlib was not found, so the example fashion_mnist is left out")
endif()

find_path(TWINGRAD_LAMMPS_INCLUDE_DIR lammps/library.h)
find_library(TWINGRAD_LAMMPS_LIBRARY lammps)
if(TWINGRAD_LAMMPS_INCLUDE_DIR AND TWINGRAD_LAMMPS_LIBRARY)
  twingrad_executable(lammps_md lammps/lammps_md.cc)
  target_include_directories(lammps_md SYSTEM PRIVATE ${TWINGRAD_LAMMPS_INCLUDE_DIR})
  target_link_libraries(lammps_md PRIVATE twingrad_example_parts ${TWINGRAD_LAMMPS_LIBRARY})
else()
  message(STATUS "LAMMPS was not found, so the example lammps_md is left out")
endif()

twingrad_example(pinn_burgers common/burgers.cc common/burgers_recipes.cc
                 common/ranks.cc)
target_link_libraries(pinn_burgers PRIVATE Eigen3::Eigen)
if(TARGET twingrad::mpi)
  target_link_libraries(pinn_burgers PRIVATE twingrad::mpi)
  target_compile_definitions(pinn_burgers PRIVATE EXAMPLES_HAVE_MPI)
endif()
