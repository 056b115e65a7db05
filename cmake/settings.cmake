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
  # What `make offline` has gathered comes before the system's copies. Its shared libraries find each
  # other through the program's RPATH, which a RUNPATH would not allow.
  if(EXISTS ${PROJECT_SOURCE_DIR}/offline AND NOT CMAKE_CROSSCOMPILING)
    file(GLOB multiarch ${PROJECT_SOURCE_DIR}/offline/lib/*-linux-*/cmake)
    list(APPEND CMAKE_PREFIX_PATH ${PROJECT_SOURCE_DIR}/offline ${multiarch})
    add_link_options($<$<PLATFORM_ID:Linux>:LINKER:--disable-new-dtags>)
  endif()
endif()

# Adds the SOURCES to a target, compiled with OPTIONS. Parsing headers is most of the work of a small
# file, so those of one folder are compiled, and linted, as one unit; names that are private to a file
# must therefore differ within its folder. Highway includes a SIMD file again for each target, so that
# stays alone. CMake's own unity builds cannot give options to a unit, nor take CUDA before 3.31.
function(twingrad_sources target)
  cmake_parse_arguments(arg "" "LANGUAGE" "SOURCES;OPTIONS" ${ARGN})
  set(units)
  set(generated)
  foreach(source IN LISTS arg_SOURCES)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    if(NOT TWINGRAD_UNITY_BUILD OR source MATCHES "_simd\\.cc$")
      list(APPEND units ${source})
      continue()
    endif()
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET source EXTENSION extension)
    file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${folder})
    string(MAKE_C_IDENTIFIER ${folder} name)
    set(unit ${target}/${name}${extension})
    # A relative path lets checkouts in different folders share a compiler cache.
    file(RELATIVE_PATH included ${PROJECT_BINARY_DIR}/units/${target} ${source})
    string(APPEND text_${unit} "#include \"${included}\"\n")
    list(APPEND generated ${unit})
  endforeach()
  list(REMOVE_DUPLICATES generated)
  foreach(unit IN LISTS generated)
    file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/units/${unit} CONTENT "${text_${unit}}")
    list(APPEND units ${PROJECT_BINARY_DIR}/units/${unit})
  endforeach()
  target_sources(${target} PRIVATE ${units})
  set_property(SOURCE ${units} APPEND PROPERTY COMPILE_OPTIONS ${arg_OPTIONS})
  if(arg_LANGUAGE)
    set_property(SOURCE ${units} PROPERTY LANGUAGE ${arg_LANGUAGE})
  endif()
endfunction()

# Lower levels of optimization for a release build. Most code spends its time in the kernels.
set(twingrad_warm $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O2>)
set(twingrad_cold $<$<OR:$<CONFIG:Release>,$<CONFIG:>>:-O1>)

function(twingrad_configure target)
  target_compile_features(${target} PUBLIC cxx_std_20)
  set_target_properties(${target} PROPERTIES CXX_EXTENSIONS OFF)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wpedantic -Wno-psabi
                                           $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>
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
  add_executable(${target})
  twingrad_sources(${target} SOURCES ${ARGN})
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
