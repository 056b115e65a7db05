# `cpack` makes one tarball, and a .deb for each component.

set(CPACK_GENERATOR TGZ)
find_program(TWINGRAD_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(TWINGRAD_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()

set(CPACK_PACKAGE_CONTACT "The twingrad project")
set(CPACK_PACKAGE_DESCRIPTION "A C++20 library and a command for exact derivatives of every order.")
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME twingrad-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)

set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
set(CPACK_DEBIAN_CORE_PACKAGE_NAME twingrad)
set(CPACK_DEBIAN_CORE_PACKAGE_SHLIBDEPS ON)
if(NOT BUILD_SHARED_LIBS)
  # Abseil's symbols carry its version.
  math(EXPR next_absl_version "${absl_VERSION_MAJOR} + 1")
  set(CPACK_DEBIAN_CORE_PACKAGE_DEPENDS
      "libabsl-dev (>= ${absl_VERSION_MAJOR}), libabsl-dev (<< ${next_absl_version}), libhwy-dev")
  if(twingrad_blas_libraries MATCHES openblas)
    string(APPEND CPACK_DEBIAN_CORE_PACKAGE_DEPENDS ", libopenblas-dev")
  endif()
endif()
set(CPACK_DEBIAN_MPI_PACKAGE_DEPENDS "twingrad (= ${PROJECT_VERSION}), libopenmpi-dev")
# NVIDIA's toolkit is often installed without packages, so nothing can depend on it.
set(CPACK_DEBIAN_CUDA_PACKAGE_DEPENDS "twingrad (= ${PROJECT_VERSION})")

include(CPack)
