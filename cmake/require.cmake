# Finds a library that is new enough, or else fetches a pinned release and builds it while CMake
# configures. Either way the library ends up as imported targets, which our flags do not touch.

include(FetchContent)
if(POLICY CMP0135)
  cmake_policy(SET CMP0135 NEW)
endif()

# Describes the package `name`, which defines TARGET. OPTIONS configure its release, and HEADERS are
# those that its installation leaves out under these options.
macro(twingrad_declare name)
  cmake_parse_arguments(twingrad_${name} "" "TARGET;LEAST;URL;SHA256" "OPTIONS;HEADERS" ${ARGN})
  list(APPEND twingrad_declared ${name})
endmacro()

# Sets `result` to the CMake file of the first installed copy that is new enough, or to nothing.
# Asking for a version that cannot exist lists all the copies and loads none. Asking for the least
# version would not do, since Abseil and Eigen then refuse later ones.
function(twingrad_find_installed name result)
  set(${result} "" PARENT_SCOPE)
  if(name IN_LIST TWINGRAD_FETCH)
    return()
  endif()
  set(probe twingrad_probe_${name})
  set(${probe}_DIR ${${name}_DIR})
  set(${probe}_ROOT ${${name}_ROOT} $ENV{${name}_ROOT} $ENV{${name}_DIR})
  find_package(${probe} 0.0.0.1 EXACT CONFIG QUIET NAMES ${name})
  unset(${probe}_DIR CACHE)
  foreach(file version IN ZIP_LISTS ${probe}_CONSIDERED_CONFIGS ${probe}_CONSIDERED_VERSIONS)
    # A build from a library's main branch may state no version. One for another word size is
    # listed as "1.2.3 (32bit)".
    if(version STREQUAL "unknown" OR (version VERSION_GREATER_EQUAL twingrad_${name}_LEAST
                                      AND NOT version MATCHES "bit"))
      set(${result} ${file} PARENT_SCOPE)
      return()
    endif()
  endforeach()
endfunction()

# Builds the pinned release as static libraries, and installs it in `prefix`.
function(twingrad_fetch name prefix)
  set(stamp ${prefix}/${name}-${twingrad_${name}_SHA256})
  if(EXISTS ${stamp})
    return()
  endif()
  string(TOUPPER FETCHCONTENT_SOURCE_DIR_TWINGRAD_${name} folder_option)
  set(origin ${twingrad_${name}_URL})
  if(${folder_option})
    set(origin ${${folder_option}})
  endif()
  message(NOTICE "Fetching ${name} from ${origin} and building it, in place of an installed copy")
  # A SOURCE_SUBDIR that does not exist keeps the release's targets out of this project.
  FetchContent_Declare(twingrad_${name} URL ${twingrad_${name}_URL}
                       URL_HASH SHA256=${twingrad_${name}_SHA256} SOURCE_SUBDIR none)
  FetchContent_MakeAvailable(twingrad_${name})
  FetchContent_GetProperties(twingrad_${name} SOURCE_DIR source BINARY_DIR binary)

  set(options -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_STANDARD=20 -DCMAKE_POSITION_INDEPENDENT_CODE=ON
              -DBUILD_SHARED_LIBS=OFF -DBUILD_TESTING=OFF -DCMAKE_EXPORT_NO_PACKAGE_REGISTRY=ON
              -DCMAKE_INSTALL_PREFIX=${prefix} -DCMAKE_INSTALL_LIBDIR=lib
              -DCMAKE_POLICY_VERSION_MINIMUM=3.5 ${twingrad_${name}_OPTIONS})
  foreach(setting IN ITEMS MAKE_PROGRAM TOOLCHAIN_FILE C_COMPILER CXX_COMPILER CXX_FLAGS OSX_SYSROOT
                           OSX_ARCHITECTURES OSX_DEPLOYMENT_TARGET)
    if(CMAKE_${setting})
      string(REPLACE ";" "\\;" value "${CMAKE_${setting}}")
      list(APPEND options "-DCMAKE_${setting}=${value}")
    endif()
  endforeach()
  cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)
  execute_process(COMMAND ${CMAKE_COMMAND} -S ${source} -B ${binary} -G ${CMAKE_GENERATOR} ${options}
                  OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE failed)
  if(NOT failed)
    execute_process(COMMAND ${CMAKE_COMMAND} --build ${binary} --config Release --target install
                            --parallel ${cores}
                    OUTPUT_VARIABLE log ERROR_VARIABLE log RESULT_VARIABLE failed)
  endif()
  if(failed)
    message(FATAL_ERROR "${name} could not be built:\n${log}")
  endif()
  foreach(header IN LISTS twingrad_${name}_HEADERS)
    configure_file(${source}/${header} ${prefix}/include/${header} COPYONLY)
  endforeach()
  file(GLOB licences ${source}/LICENSE* ${source}/COPYING*)
  file(COPY ${licences} DESTINATION ${prefix}/licences/${name})
  file(TOUCH ${stamp})
endfunction()

# Defines the package's targets and `name`_VERSION, unless a host project has done so. If the package
# had to be fetched, twingrad_fetched_`name` is its prefix.
function(twingrad_require name)
  foreach(asked IN LISTS TWINGRAD_FETCH)
    if(NOT asked IN_LIST twingrad_declared)
      message(FATAL_ERROR "TWINGRAD_FETCH has ${asked}, which is not one of ${twingrad_declared}")
    endif()
  endforeach()
  if(TARGET ${twingrad_${name}_TARGET})
    return()
  endif()
  twingrad_find_installed(${name} file)
  set(prefix ${PROJECT_BINARY_DIR}/fetched/${name})
  cmake_path(IS_PREFIX prefix "${file}" was_fetched)
  if(file AND NOT was_fetched)
    cmake_path(GET file PARENT_PATH place)
  else()
    twingrad_fetch(${name} ${prefix})
    set(twingrad_fetched_${name} ${prefix} PARENT_SCOPE)
    set(place ${prefix})
  endif()
  unset(${name}_DIR CACHE)
  unset(${name}_DIR)
  find_package(${name} CONFIG REQUIRED PATHS ${place} NO_DEFAULT_PATH NO_CMAKE_FIND_ROOT_PATH)
  set(${name}_VERSION ${${name}_VERSION} PARENT_SCOPE)
endfunction()
