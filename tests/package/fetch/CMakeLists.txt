# An outside project that builds twingrad from the git repository at URL, and then the program MAIN.
cmake_minimum_required(VERSION 3.21)
project(fetch LANGUAGES CXX)

function(read_flags result)
  get_directory_property(options COMPILE_OPTIONS)
  get_directory_property(definitions COMPILE_DEFINITIONS)
  set(${result} "${CMAKE_BUILD_TYPE} ${CMAKE_CXX_FLAGS} ${CMAKE_CXX_STANDARD} ${options} ${definitions}"
      PARENT_SCOPE)
endfunction()

read_flags(before)
include(FetchContent)
FetchContent_Declare(twingrad GIT_REPOSITORY ${URL} GIT_TAG ${COMMIT})
FetchContent_MakeAvailable(twingrad)
read_flags(after)
if(NOT before STREQUAL after OR TARGET twingrad_tests)
  message(FATAL_ERROR "twingrad changed the host's flags, or added its tests")
endif()

add_executable(well ${MAIN})
target_link_libraries(well PRIVATE twingrad::twingrad)
