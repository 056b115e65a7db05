# The fuzzers are a project of their own, for Clang; .ci/fuzz builds and runs it. Only the code that
# reads untrusted bytes is instrumented. The rest comes from the static library of the release build.
cmake_minimum_required(VERSION 3.21)
project(twingrad_fuzz LANGUAGES CXX)

find_package(twingrad REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

set(root ${PROJECT_SOURCE_DIR}/../..)
file(GLOB sources CONFIGURE_DEPENDS ${root}/core/io/*.cc)
foreach(name IN ITEMS core/runtime/allocator core/array core/shape core/sparse/coordinates core/sparse/formats
                      verify/cli/functions verify/cli/lexer verify/cli/parser verify/cli/refusal
                      verify/cli/source)
  list(APPEND sources ${root}/${name}.cc)
endforeach()

add_executable(twingrad_fuzz targets.cc ${sources})
target_include_directories(twingrad_fuzz PRIVATE ${root}/build/release/include)
target_link_libraries(twingrad_fuzz PRIVATE twingrad::twingrad Eigen3::Eigen nlohmann_json::nlohmann_json)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(twingrad_fuzz PRIVATE -O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(twingrad_fuzz PRIVATE ${sanitizers})
