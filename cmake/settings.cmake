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
endfunction()

function(twingrad_executable target)
  add_executable(${target} ${ARGN})
  twingrad_configure(${target})
  target_link_libraries(${target} PRIVATE twingrad::twingrad)
endfunction()
