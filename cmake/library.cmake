# The library, and what it needs.

find_package(Threads REQUIRED)
find_package(absl CONFIG REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

set(twingrad_folders core kernels autograd composite verify train)

# Sources include "twingrad/core/array.h", as users of the installed headers do.
set(twingrad_include_dir ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${twingrad_include_dir}/twingrad)
foreach(entry IN LISTS twingrad_folders ITEMS twingrad.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${twingrad_include_dir}/twingrad/${entry} SYMBOLIC)
endforeach()

list(TRANSFORM twingrad_folders APPEND /*.cc OUTPUT_VARIABLE twingrad_patterns)
file(GLOB_RECURSE twingrad_sources CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${twingrad_patterns})
list(FILTER twingrad_sources EXCLUDE REGEX "^(kernels/cuda|verify/cli|train/mpi)/")

add_library(twingrad ${twingrad_sources})
twingrad_configure(twingrad)
twingrad_publish(twingrad twingrad)
target_include_directories(twingrad PUBLIC $<BUILD_INTERFACE:${twingrad_include_dir}>)
# Users of the installed library need only those that have compiled code.
set(twingrad_absl_parts hash str_format strings)
list(TRANSFORM twingrad_absl_parts PREPEND absl:: OUTPUT_VARIABLE absl_targets)
target_link_libraries(twingrad PRIVATE Threads::Threads ${absl_targets} hwy::hwy)
foreach(headers IN ITEMS absl::cleanup absl::function_ref Eigen3::Eigen nlohmann_json::nlohmann_json)
  target_link_libraries(twingrad PRIVATE $<BUILD_INTERFACE:${headers}>)
endforeach()

# Without contraction, a formula rounds as it is written, in every loop and on every target.
target_compile_options(twingrad PRIVATE -ffp-contract=off -fno-math-errno
                                        -fno-semantic-interposition)
# Scalable vectors cannot be members of a Pack. The other targets add build time and little speed.
set(skipped_targets SSSE3 AVX3_DL SVE SVE2 SVE_256 SVE2_128 RVV ${TWINGRAD_SKIP_SIMD_TARGETS})
if(hwy_VERSION VERSION_GREATER_EQUAL 1.1)
  list(APPEND skipped_targets AVX3_ZEN4 AVX3_SPR)
endif()
if(hwy_VERSION VERSION_GREATER_EQUAL 1.3)
  list(APPEND skipped_targets AVX10_2)
endif()
list(JOIN skipped_targets "|HWY_" skipped_targets)
target_compile_definitions(twingrad PRIVATE EIGEN_DONT_PARALLELIZE
                                            "HWY_DISABLED_TARGETS=(HWY_${skipped_targets})")

# Integer tensors wrap around on overflow.
set(twingrad_kernel_sources ${twingrad_sources})
list(FILTER twingrad_kernel_sources INCLUDE REGEX "^kernels/")
set_source_files_properties(${twingrad_kernel_sources} PROPERTIES COMPILE_OPTIONS -fwrapv)

# Tracking the scope of each inlined pack would make a sanitized kernel many times as large.
list(FILTER twingrad_kernel_sources INCLUDE REGEX "_simd\\.cc$")
set_property(SOURCE ${twingrad_kernel_sources} APPEND PROPERTY COMPILE_OPTIONS
             "$<$<CONFIG:Sanitize>:-O1;-fno-sanitize-address-use-after-scope>")

if(TWINGRAD_USE_BLAS)
  include(CheckCXXSymbolExists)
  include(CMakePushCheckState)
  if(NOT DEFINED BLA_VENDOR)
    set(BLA_VENDOR OpenBLAS)
  endif()
  find_package(BLAS)
  if(BLAS_FOUND)
    cmake_push_check_state(RESET)
    set(CMAKE_REQUIRED_LIBRARIES BLAS::BLAS)
    check_cxx_symbol_exists(cblas_sgemm cblas.h TWINGRAD_HAVE_CBLAS)
    check_cxx_symbol_exists(openblas_get_corename cblas.h TWINGRAD_HAVE_OPENBLAS)
    cmake_pop_check_state()
  endif()
  if(BLAS_FOUND AND TWINGRAD_HAVE_CBLAS)
    target_link_libraries(twingrad PRIVATE $<BUILD_INTERFACE:BLAS::BLAS>)
    set(twingrad_blas_libraries ${BLAS_LIBRARIES})
    set_property(
      SOURCE kernels/cpu/gemm_blas.cc PROPERTY COMPILE_DEFINITIONS TWINGRAD_HAVE_CBLAS
      $<$<BOOL:${TWINGRAD_HAVE_OPENBLAS}>:TWINGRAD_HAVE_OPENBLAS>)
  endif()
endif()
