# The library, and what it needs.

find_package(Threads REQUIRED)
set(twingrad_packages absl Eigen3 hwy nlohmann_json)
foreach(package IN LISTS twingrad_packages)
  twingrad_require(${package})
endforeach()

set(twingrad_folders core kernels autograd composite train program verify)

# Sources include "twingrad/core/array.h", as users of the installed headers do.
set(twingrad_include_dir ${PROJECT_BINARY_DIR}/include)
file(MAKE_DIRECTORY ${twingrad_include_dir}/twingrad)
foreach(entry IN LISTS twingrad_folders ITEMS twingrad.h)
  file(CREATE_LINK ${PROJECT_SOURCE_DIR}/${entry} ${twingrad_include_dir}/twingrad/${entry} SYMBOLIC)
endforeach()

list(TRANSFORM twingrad_folders APPEND /*.cc OUTPUT_VARIABLE twingrad_patterns)
file(GLOB_RECURSE twingrad_unclaimed CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}
     ${twingrad_patterns})
list(FILTER twingrad_unclaimed EXCLUDE REGEX "^(kernels/cuda|verify/cli|train/mpi)/")

# Adds the sources that match `pattern` and no earlier one, with the options that follow.
function(twingrad_claim pattern)
  set(sources ${twingrad_unclaimed})
  list(FILTER sources INCLUDE REGEX ${pattern})
  twingrad_sources(twingrad SOURCES ${sources} OPTIONS ${ARGN})
  list(FILTER twingrad_unclaimed EXCLUDE REGEX ${pattern})
  set(twingrad_unclaimed ${twingrad_unclaimed} PARENT_SCOPE)
endfunction()

add_library(twingrad)
# Integer tensors wrap around on overflow. Tracking the scope of each inlined pack would make a
# sanitized kernel many times as large.
twingrad_claim("_simd\\.cc$" -fwrapv
               "$<$<CONFIG:Sanitize>:-O1$<SEMICOLON>-fno-sanitize-address-use-after-scope>")
twingrad_claim("^kernels/cpu/(decompose|spectral)/" ${twingrad_warm})
twingrad_claim("^kernels/" -fwrapv)
# What every op passes through, which is most of the time of an op on a small tensor. GCC's budget for
# inlining is by unit, and a whole folder would use it up.
twingrad_claim("^(core|core/runtime|autograd|autograd/(op|primitives|tape|compile/record))/[^/]+$"
               $<$<CXX_COMPILER_ID:GNU>:--param=inline-unit-growth=100>)
twingrad_claim("^(verify|train)/" ${twingrad_cold})
twingrad_claim("." ${twingrad_warm})
twingrad_configure(twingrad)
twingrad_publish(twingrad twingrad)
target_include_directories(twingrad PUBLIC $<BUILD_INTERFACE:${twingrad_include_dir}>)
target_link_libraries(twingrad PRIVATE Threads::Threads)
foreach(headers IN ITEMS absl::cleanup absl::function_ref Eigen3::Eigen nlohmann_json::nlohmann_json)
  target_link_libraries(twingrad PRIVATE $<BUILD_INTERFACE:${headers}>)
endforeach()

# Links the targets of a package that has compiled code. Users of the installed static library need
# that code too. They find an installed package for themselves, but have no copy of one that we
# fetched, so its objects become part of our library.
set(twingrad_handed_on)
function(twingrad_link package)
  if(NOT twingrad_fetched_${package})
    target_link_libraries(twingrad PRIVATE ${ARGN})
    set(twingrad_handed_on ${twingrad_handed_on} ${package} PARENT_SCOPE)
    return()
  endif()
  target_link_libraries(twingrad PRIVATE "$<BUILD_INTERFACE:${ARGN}>")
  if(BUILD_SHARED_LIBS)
    return()
  endif()
  file(GLOB archives ${twingrad_fetched_${package}}/lib/*.a)
  foreach(archive IN LISTS archives)
    if(NOT EXISTS ${archive}.objects)
      file(MAKE_DIRECTORY ${archive}.objects)
      execute_process(COMMAND ${CMAKE_AR} x ${archive} WORKING_DIRECTORY ${archive}.objects
                      COMMAND_ERROR_IS_FATAL ANY)
    endif()
    file(GLOB objects ${archive}.objects/*.o)
    target_sources(twingrad PRIVATE ${objects})
  endforeach()
endfunction()

set(twingrad_absl_parts hash str_format strings)
list(TRANSFORM twingrad_absl_parts PREPEND absl:: OUTPUT_VARIABLE absl_targets)
twingrad_link(absl ${absl_targets})
twingrad_link(hwy hwy::hwy)

# Without contraction, a formula rounds as it is written, in every loop and on every target.
target_compile_options(twingrad PRIVATE -ffp-contract=off -fno-math-errno
                                        -fno-semantic-interposition)
# The targets are named by those that we want, since each version of Highway adds others. Scalable
# vectors cannot be members of a Pack, and the rest add build time and little speed. The bit after
# NEON is NEON_WITHOUT_AES, which Highway 1.0.3 has no name for.
set(simd_targets AVX3 AVX2 SSE4 NEON NEON<<1 EMU128 SCALAR)
list(REMOVE_ITEM simd_targets "" ${TWINGRAD_SKIP_SIMD_TARGETS})
list(JOIN simd_targets ")|(HWY_" simd_targets)
target_compile_definitions(twingrad PRIVATE EIGEN_DONT_PARALLELIZE
                                            "HWY_DISABLED_TARGETS=(~((HWY_${simd_targets})))")

if(TWINGRAD_USE_BLAS)
  include(CheckCXXSourceCompiles)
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
    check_cxx_source_compiles([[extern "C" void dgetrf_(); int main() { dgetrf_(); }]] TWINGRAD_HAVE_LAPACK)
    cmake_pop_check_state()
  endif()
  if(BLAS_FOUND AND TWINGRAD_HAVE_CBLAS)
    target_link_libraries(twingrad PRIVATE $<BUILD_INTERFACE:BLAS::BLAS>)
    list(APPEND twingrad_plain_libraries ${BLAS_LIBRARIES})
    target_compile_definitions(twingrad PRIVATE TWINGRAD_HAVE_CBLAS
                               $<$<BOOL:${TWINGRAD_HAVE_OPENBLAS}>:TWINGRAD_HAVE_OPENBLAS>
                               $<$<BOOL:${TWINGRAD_HAVE_LAPACK}>:TWINGRAD_HAVE_LAPACK>)
  endif()
endif()

# Debian's CMake package of libzip fails unless libzip's programs are installed too.
if(TWINGRAD_USE_ZIP)
  find_package(ZLIB 1.2 QUIET)
  find_path(TWINGRAD_ZIP_INCLUDE_DIR zip.h)
  find_library(TWINGRAD_ZIP_LIBRARY zip)
  if(ZLIB_FOUND AND TWINGRAD_ZIP_INCLUDE_DIR AND TWINGRAD_ZIP_LIBRARY)
    list(APPEND twingrad_plain_libraries ${TWINGRAD_ZIP_LIBRARY} ${ZLIB_LIBRARIES})
    target_link_libraries(twingrad PRIVATE $<BUILD_INTERFACE:${TWINGRAD_ZIP_LIBRARY}> $<BUILD_INTERFACE:ZLIB::ZLIB>)
    target_include_directories(twingrad SYSTEM PRIVATE ${TWINGRAD_ZIP_INCLUDE_DIR})
    target_compile_definitions(twingrad PUBLIC $<BUILD_INTERFACE:TWINGRAD_HAVE_ZIP>)
  else()
    message(NOTICE "libzip or zlib was not found, so .npz and .gz files cannot be read")
  endif()
endif()
