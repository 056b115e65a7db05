# The Python package. It is laid out in this build folder, where the tests import it, and a wheel gets
# the files of the component `python`.

if(BUILD_SHARED_LIBS)
  message(FATAL_ERROR "The Python package holds its own copy of the library; turn BUILD_SHARED_LIBS off")
endif()
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)
twingrad_require(dlpack)

set(package ${CMAKE_CURRENT_BINARY_DIR}/twingrad)
file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(twingrad_python NB_STATIC NOMINSIZE NB_SUPPRESS_WARNINGS)
twingrad_sources(twingrad_python SOURCES ${native_sources} OPTIONS ${twingrad_warm})
twingrad_configure(twingrad_python)
# GCC 12 takes the arguments that nanobind has converted for uninitialized.
target_compile_options(twingrad_python PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(twingrad_python PRIVATE twingrad_cli absl::cleanup dlpack::dlpack)
target_include_directories(twingrad_python PRIVATE ${PROJECT_SOURCE_DIR})
target_link_options(twingrad_python PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:--exclude-libs,ALL>)
target_compile_definitions(twingrad_python PRIVATE TWINGRAD_VERSION="${PROJECT_VERSION}")
set_target_properties(twingrad_cli twingrad_device_loader PROPERTIES POSITION_INDEPENDENT_CODE ON)
set_target_properties(twingrad_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package}
                                                 INSTALL_RPATH_USE_LINK_PATH ON)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # It is not ours to lint.

file(GLOB_RECURSE written CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/twingrad twingrad/*.py
     twingrad/py.typed)
file(MAKE_DIRECTORY ${package}/torch)
foreach(name IN LISTS written)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/twingrad/${name} ${package}/${name} SYMBOLIC)
endforeach()

set(generated ${package}/_ops.py ${package}/_ops.pyi ${package}/_core.pyi)
add_custom_command(OUTPUT ${generated}
                   COMMAND Python::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/generate.py
                           $<TARGET_FILE:twingrad_python> ${PROJECT_SOURCE_DIR}
                   DEPENDS twingrad_python generate.py)
add_custom_target(twingrad_python_package ALL DEPENDS ${generated})

install(TARGETS twingrad_python DESTINATION twingrad COMPONENT python EXCLUDE_FROM_ALL)
install(FILES ${generated} DESTINATION twingrad COMPONENT python EXCLUDE_FROM_ALL)

if(TWINGRAD_BUILD_TESTS)
  add_test(NAME python COMMAND Python::Interpreter -m pytest -q -p no:cacheprovider --ignore=with_torch
           WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/python)
  set(environment PYTHONPATH=${CMAKE_CURRENT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1)
  if(TARGET lammps_md)
    list(APPEND environment TWINGRAD_LAMMPS=$<TARGET_FILE:lammps_md>)
  endif()
  set_tests_properties(python PROPERTIES ENVIRONMENT "${environment}")
endif()
