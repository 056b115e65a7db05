# The optional library twingrad::mpi. It uses MPI's C interface only.

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(NOT MPI_CXX_FOUND)
  message(WARNING "MPI was not found, so twingrad::mpi and its tests are left out")
  return()
endif()

add_library(twingrad_mpi)
twingrad_sources(twingrad_mpi OPTIONS ${twingrad_cold}
                 SOURCES train/mpi/agreement.cc train/mpi/data_parallel.cc train/mpi/team.cc)
twingrad_configure(twingrad_mpi)
twingrad_publish(twingrad_mpi mpi)
target_link_libraries(twingrad_mpi PUBLIC twingrad::twingrad MPI::MPI_CXX)
