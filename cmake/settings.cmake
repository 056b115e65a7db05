# How this project's own targets are compiled. Nothing here reaches a host project's targets.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
  endif()
  find_program(TWINGRAD_CCACHE ccache)
  if(TWINGRAD_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
    # Relative paths let checkouts in different folders share results.
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CMAKE_COMMAND} -E env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
                                    CCACHE_NOHASHDIR=1 ${TWINGRAD_CCACHE})
  endif()
endif()

function(twingrad_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wno-psabi
                                           $<$<BOOL:${TWINGRAD_WERROR}>:-Werror>)
  # A host that has chosen no build type still gets fast kernels.
  target_compile_options(${target} BEFORE PRIVATE $<$<CONFIG:>:-O3>)
endfunction()

# A library that users link, as twingrad::`name`. Options structs grow, so each minor version is
# another ABI.
function(twingrad_publish target name)
  add_library(twingrad::${name} ALIAS ${target})
  set_target_properties(
    ${target} PROPERTIES EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""
                         VERSION ${PROJECT_VERSION}
                         SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endfunction()

function(twingrad_executable target)
  add_executable(${target} ${ARGN})
  twingrad_configure(${target})
  target_link_libraries(${target} PRIVATE twingrad::twingrad)
  set_target_properties(${target} PROPERTIES BUILD_RPATH ${PROJECT_BINARY_DIR})  # For --device cuda.
endfunction()

# A target that builds those of the others which exist.
function(twingrad_group name)
  add_custom_target(${name})
  foreach(target IN LISTS ARGN)
    if(TARGET ${target})
      add_dependencies(${name} ${target})
    endif()
  endforeach()
endfunction()
