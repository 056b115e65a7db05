# Runs the case named CASE in FOLDER. ROOT is the checkout, and TOOLKIT, PREFIXES and COMPILER are those
# of the build.

file(REMOVE_RECURSE ${FOLDER})

# Configures a project with the options that follow, and expects an exit status and a message.
function(expect status pattern source)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${source} -B ${FOLDER}/build ${ARGN}
                  OUTPUT_VARIABLE printed ERROR_VARIABLE printed RESULT_VARIABLE result)
  if(NOT result EQUAL status OR NOT printed MATCHES "${pattern}")
    message(FATAL_ERROR "expected status ${status} and ${pattern}, got ${result} and:\n${printed}")
  endif()
endfunction()

if(CASE MATCHES "cuda")
  set(options -DCUDAToolkit_ROOT=${TOOLKIT} -DCMAKE_CXX_COMPILER=${COMPILER} -DTWINGRAD_BUILD_TESTS=OFF
              -DTWINGRAD_BUILD_BENCHMARKS=OFF -DTWINGRAD_BUILD_MPI=OFF -DTWINGRAD_USE_BLAS=OFF)
  set(ENV{CMAKE_PREFIX_PATH} "")
  foreach(prefix IN LISTS PREFIXES)
    set(ENV{CMAKE_PREFIX_PATH} "$ENV{CMAKE_PREFIX_PATH}:${prefix}")
  endforeach()
  if(CASE MATCHES "old_gpu")
    expect(0 "left out, because .*compute_35" ${ROOT} ${options} -DCMAKE_CUDA_ARCHITECTURES=35)
  else()
    set(ENV{CUDAHOSTCXX} ${FOLDER}/no-compiler)
    expect(0 "left out, because .*host compiler" ${ROOT} ${options})
  endif()
  return()
endif()

# The release of a small library, version 2. Like Abseil, it is compatible only with its own version.
file(WRITE ${FOLDER}/widget/CMakeLists.txt [[
cmake_minimum_required(VERSION 3.21)
set(VERSION 2 CACHE STRING "")
project(widget VERSION ${VERSION} LANGUAGES NONE)
add_library(widget INTERFACE)
install(TARGETS widget EXPORT widgetConfig)
install(EXPORT widgetConfig NAMESPACE widget:: DESTINATION share/widget)
include(CMakePackageConfigHelpers)
write_basic_package_version_file(widgetConfigVersion.cmake COMPATIBILITY ExactVersion ARCH_INDEPENDENT)
install(FILES ${PROJECT_BINARY_DIR}/widgetConfigVersion.cmake DESTINATION share/widget)
]])
execute_process(COMMAND ${CMAKE_COMMAND} -E tar cf widget.tar widget WORKING_DIRECTORY ${FOLDER})
file(SHA256 ${FOLDER}/widget.tar hash)

function(install_version version)
  expect(0 "" ${FOLDER}/widget -DVERSION=${version})
  execute_process(COMMAND ${CMAKE_COMMAND} --install ${FOLDER}/build --prefix ${FOLDER}/system)
  file(REMOVE_RECURSE ${FOLDER}/build)
endfunction()

function(expect_of_user status pattern)
  file(WRITE ${FOLDER}/user/CMakeLists.txt "
cmake_minimum_required(VERSION 3.21)
project(user LANGUAGES NONE)
include(${ROOT}/cmake/require.cmake)
twingrad_declare(widget TARGET widget::widget LEAST 2 URL ${FOLDER}/widget.tar SHA256 ${hash})
twingrad_require(widget)
message(\"uses version \${widget_VERSION}\")")
  expect(${status} ${pattern} ${FOLDER}/user -DCMAKE_PREFIX_PATH=${FOLDER}/system ${ARGN})
endfunction()

if(CASE STREQUAL "takes_a_later_library")
  install_version(3)
  expect_of_user(0 "uses version 3")
elseif(CASE STREQUAL "fetches_in_place_of_an_old_library")
  install_version(1)
  expect_of_user(0 "Fetching.*uses version 2")
elseif(CASE STREQUAL "fetches_a_missing_library")
  expect_of_user(0 "Fetching.*uses version 2")
  file(REMOVE ${FOLDER}/widget.tar)
  expect_of_user(0 "uses version 2")
elseif(CASE STREQUAL "fetches_by_name_from_a_folder")
  install_version(3)
  expect_of_user(1 "TWINGRAD_FETCH has gadget" -DTWINGRAD_FETCH=gadget)
  file(REMOVE ${FOLDER}/widget.tar)
  expect_of_user(0 "/widget and building.*uses version 2" -DTWINGRAD_FETCH=widget
                 -DFETCHCONTENT_SOURCE_DIR_TWINGRAD_WIDGET=${FOLDER}/widget)
else()
  string(REPEAT 0 64 hash)
  expect_of_user(1 "does not match")
endif()
