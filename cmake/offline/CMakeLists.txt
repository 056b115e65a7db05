# `make offline` configures this, to fill the folder FOLDER with every library of dependencies.cmake.
# One that a Debian or Ubuntu package has installed is copied, and any other is fetched.
cmake_minimum_required(VERSION 3.21)
project(twingrad_offline LANGUAGES C CXX)

include(../dependencies.cmake)

# Sets `result` to the files under /usr of the package that owns `file`, or to nothing.
function(files_of_owner file result)
  execute_process(COMMAND dpkg-query --search "${file}" OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX REPLACE ": /.*" "" owner "${owner}")
  set(files)
  if(file AND owner)
    # Debian splits GoogleTest in two.
    if(owner MATCHES "^libgtest-dev")
      list(APPEND owner libgmock-dev)
    endif()
    execute_process(COMMAND dpkg-query --listfiles ${owner} OUTPUT_VARIABLE files
                    COMMAND_ERROR_IS_FATAL ANY)
    string(REPLACE "\n" ";" files "${files}")
    list(FILTER files INCLUDE REGEX "^/usr/(include|lib|share)/")
    list(FILTER files EXCLUDE REGEX "^/usr/share/(doc|man)/")
  endif()
  set(${result} ${files} PARENT_SCOPE)
endfunction()

foreach(name IN LISTS twingrad_declared)
  twingrad_find_installed(${name} config)
  files_of_owner("${config}" files)
  if(NOT files)
    twingrad_fetch(${name} ${FOLDER})
  endif()
  foreach(file IN LISTS files)
    cmake_path(RELATIVE_PATH file BASE_DIRECTORY /usr OUTPUT_VARIABLE inside)
    cmake_path(GET inside PARENT_PATH inside)
    # A shared library's own files belong to another package.
    if(file MATCHES "\\.so$")
      file(GLOB file ${file}*)
    endif()
    if(NOT IS_DIRECTORY "${file}")
      file(COPY ${file} DESTINATION ${FOLDER}/${inside})
    endif()
  endforeach()
endforeach()
