# Tests of the configure step. Each runs one case of configure.cmake.

set(cases takes_a_later_library fetches_in_place_of_an_old_library fetches_a_missing_library
          fetches_by_name_from_a_folder refuses_another_release)
if(TARGET twingrad_cuda_module)
  list(APPEND cases leaves_out_cuda_for_an_old_gpu leaves_out_cuda_for_a_bad_host_compiler)
endif()
file(GLOB prefixes ${PROJECT_BINARY_DIR}/fetched/*)
list(APPEND prefixes ${CMAKE_PREFIX_PATH})
foreach(case IN LISTS cases)
  add_test(NAME configure_${case}
           COMMAND ${CMAKE_COMMAND} -DCASE=${case} -DROOT=${PROJECT_SOURCE_DIR}
                   -DFOLDER=${CMAKE_CURRENT_BINARY_DIR}/${case} -DTOOLKIT=${CUDAToolkit_BIN_DIR}/..
                   "-DPREFIXES=${prefixes}" -DCOMPILER=${CMAKE_CXX_COMPILER}
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/configure.cmake)
endforeach()
