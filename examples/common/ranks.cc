#include "ranks.h"

#include <cstdio>
#include <cstdlib>
#include <stdexcept>

#ifdef EXAMPLES_HAVE_MPI
#include <twingrad/train/mpi/data_parallel.h>
#endif

namespace examples {

namespace tg = twingrad;

namespace {

bool started_by_mpirun() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") != nullptr || std::getenv("PMI_RANK") != nullptr ||
         std::getenv("PMIX_RANK") != nullptr;
}

}  // namespace

tg::Tensor Ranks::share_of(const tg::Tensor& rows) const {
  return tg::slice(rows, 0, rows.size(0) * rank_ / size_, rows.size(0) * (rank_ + 1) / size_);
}

#ifdef EXAMPLES_HAVE_MPI

void Ranks::run(const std::function<void(const Ranks&)>& body) {
  Ranks ranks;
  if (!started_by_mpirun()) return body(ranks);
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  MPI_Comm_rank(MPI_COMM_WORLD, &ranks.rank_);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks.size_);
  try {
    body(ranks);
  } catch (const std::exception& error) {
    // The others may be waiting for this rank.
    std::fprintf(stderr, "rank %d: %s\n", ranks.rank_, error.what());
    MPI_Abort(MPI_COMM_WORLD, 2);
  }
  MPI_Finalize();
}

void Ranks::broadcast(tg::Module& module) const {
  if (size_ > 1) tg::mpi::broadcast(module, MPI_COMM_WORLD);
}

tg::Tensor Ranks::average(const tg::Module& module, const tg::Tensor& loss) const {
  if (size_ == 1) return loss;
  tg::mpi::average_gradients(module.parameters(), MPI_COMM_WORLD);
  return tg::mpi::average(loss, MPI_COMM_WORLD);
}

#else

void Ranks::run(const std::function<void(const Ranks&)>& body) {
  if (started_by_mpirun()) throw std::runtime_error("this program was built without MPI");
  body(Ranks());
}

void Ranks::broadcast(tg::Module& /*module*/) const {}

tg::Tensor Ranks::average(const tg::Module& /*module*/, const tg::Tensor& loss) const {
  return loss;
}

#endif

}  // namespace examples
