# The fuzzers are a project of their own, for Clang; .ci/fuzz builds and runs it. Only core/ and
# program/, which read untrusted bytes, are instrumented. The rest comes from the release build's library.
cmake_minimum_required(VERSION 3.21)
project(twingrad_fuzz LANGUAGES CXX)

find_package(twingrad REQUIRED)
find_package(Eigen3 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

# A unit here takes the place of the library's, so it must be all of that unit.
set(root ${PROJECT_SOURCE_DIR}/../..)
set(units ${root}/build/release/units/twingrad)
file(GLOB sources CONFIGURE_DEPENDS ${units}/core*.cc ${units}/program.cc)

add_executable(twingrad_fuzz targets.cc ${sources})
target_include_directories(twingrad_fuzz PRIVATE ${root}/build/release/include)
target_link_libraries(twingrad_fuzz PRIVATE twingrad::twingrad Eigen3::Eigen nlohmann_json::nlohmann_json)
target_compile_definitions(twingrad_fuzz PRIVATE TWINGRAD_HAVE_ZIP)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
target_compile_options(twingrad_fuzz PRIVATE -O1 -g1 -DNDEBUG -D_GLIBCXX_ASSERTIONS ${sanitizers})
target_link_options(twingrad_fuzz PRIVATE ${sanitizers})
