# What `cmake --install` lays out, in three components: core, mpi and cuda.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(config_dir ${CMAKE_INSTALL_LIBDIR}/cmake/twingrad)
# In a search path, the folder of the program or library that has it.
set(own_folder $ORIGIN)
if(APPLE)
  set(own_folder @loader_path)
endif()

# Installs a library with the given headers, and all that those include. No other header is public.
function(twingrad_install component target)
  install(TARGETS ${target} EXPORT twingrad_${component} COMPONENT ${component}
          INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT twingrad_${component} NAMESPACE twingrad:: FILE ${component}.cmake
          DESTINATION ${config_dir} COMPONENT ${component})
  set_target_properties(${target} PROPERTIES INSTALL_RPATH ${own_folder} INSTALL_RPATH_USE_LINK_PATH ON)

  set(waiting ${ARGN})
  while(waiting)
    list(POP_FRONT waiting header)
    if(header IN_LIST installed_headers)
      continue()
    endif()
    list(APPEND installed_headers ${header})
    cmake_path(GET header PARENT_PATH folder)
    install(FILES ${header} DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/twingrad/${folder}
            COMPONENT ${component})
    file(STRINGS ${header} included REGEX "^#include \"twingrad/")
    list(TRANSFORM included REPLACE "^#include \"twingrad/(.*)\".*" "\\1")
    list(APPEND waiting ${included})
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${header})
  endwhile()
  set(installed_headers ${installed_headers} PARENT_SCOPE)
endfunction()

set(installed_headers)
file(GLOB bridges CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR} */bridges/*.h)
twingrad_install(core twingrad twingrad.h ${bridges})
install(FILES CHANGELOG.md LICENSE README.md DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT core)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR} COMPONENT core)
foreach(package IN LISTS twingrad_packages)
  if(twingrad_fetched_${package})
    install(DIRECTORY ${twingrad_fetched_${package}}/licences DESTINATION ${CMAKE_INSTALL_DOCDIR}
            COMPONENT core)
  endif()
endforeach()

if(TWINGRAD_BUILD_COMMAND)
  file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  set_target_properties(twingrad_command PROPERTIES INSTALL_RPATH ${own_folder}/${bin_to_lib}
                                                    INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS twingrad_command COMPONENT core)
endif()
if(TARGET twingrad::mpi)
  twingrad_install(mpi twingrad_mpi train/mpi/data_parallel.h)
endif()
if(TARGET twingrad::cuda)
  twingrad_install(cuda twingrad_cuda kernels/cuda/cuda.h)
  set_target_properties(twingrad_cuda_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS twingrad_cuda_module DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT cuda)
endif()

# A static library hands its dependencies on. The BLAS and the like go by name, since the host's BLAS::BLAS may
# be another vendor's.
set(twingrad_is_static OFF)
set(required_packages)
set(link_flags)
if(NOT BUILD_SHARED_LIBS)
  set(twingrad_is_static ON)
  if(absl IN_LIST twingrad_handed_on)
    list(TRANSFORM twingrad_absl_parts PREPEND absl_ OUTPUT_VARIABLE required_packages)
  endif()
  if(hwy IN_LIST twingrad_handed_on)
    list(APPEND required_packages libhwy)
  endif()
  foreach(library IN LISTS twingrad_plain_libraries)
    if(library MATCHES "^(/.*)/lib([^/.]+)\\.[^/]+$")
      if(NOT CMAKE_MATCH_1 IN_LIST CMAKE_CXX_IMPLICIT_LINK_DIRECTORIES)
        list(APPEND link_flags -L${CMAKE_MATCH_1})
      endif()
      set(library -l${CMAKE_MATCH_2})
    endif()
    list(APPEND link_flags ${library})
  endforeach()
  set_property(TARGET twingrad APPEND PROPERTY INTERFACE_LINK_LIBRARIES
                                               "$<INSTALL_INTERFACE:${link_flags}>")
  list(APPEND link_flags -pthread)
endif()

configure_file(cmake/twingradConfig.cmake.in twingradConfig.cmake @ONLY)
write_basic_package_version_file(twingradConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/twingradConfig.cmake
              ${PROJECT_BINARY_DIR}/twingradConfigVersion.cmake
        DESTINATION ${config_dir} COMPONENT core)

list(JOIN required_packages " " required_packages)
list(JOIN link_flags " " link_flags)
file(RELATIVE_PATH lib_to_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/twingrad.pc.in twingrad.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/twingrad.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig
        COMPONENT core)

if(PROJECT_IS_TOP_LEVEL)
  twingrad_group(installable twingrad twingrad_command twingrad_mpi twingrad_cuda twingrad_cuda_module)
endif()
