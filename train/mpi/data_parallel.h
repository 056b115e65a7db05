// Data parallelism on the host's communicator. Link `twingrad::mpi`, and call MPI_Init first.
//
//   mpi::broadcast(net, comm);
//   for (...) {
//     loss_of(own_batch).backward();
//     mpi::average_gradients(net.parameters(), comm, {.weight = own_batch_size});
//     adam.step();
//     adam.zero_grad();
//   }
//
// Every rank must make each call. The ranks first compare what they were given. If they disagree,
// or one has bad arguments, all of them throw, and nothing has changed. Tensors on GPUs travel
// through NCCL, for which each rank needs a GPU of its own.
#pragma once

#include <mpi.h>

#include <cstdint>

#include "twingrad/autograd/grad.h"
#include "twingrad/core/error.h"
#include "twingrad/train/module.h"

namespace twingrad::mpi {

struct BroadcastOptions {
  int root = 0;
};

/// Overwrites the tensors, or a module's whole state, with the root's.
void broadcast(const TensorList& tensors, MPI_Comm comm, const BroadcastOptions& options = {});
void broadcast(Module& module, MPI_Comm comm, const BroadcastOptions& options = {});

struct AverageOptions {
  /// This rank's share, such as the number of rows behind its mean loss. A rank with none left
  /// gives 0, and its values are then ignored.
  Scalar weight = 1;
  /// Values are joined by dtype, and on the CPU sent in pieces of this size.
  std::int64_t bucket_bytes = std::int64_t{1} << 24;
};

/// Replaces each `grad()` by its weighted mean over the ranks. A rank that did not use a parameter
/// counts as zeros, and a parameter that no rank used stays without a gradient.
void average_gradients(const TensorList& parameters, MPI_Comm comm,
                       const AverageOptions& options = {});

/// The weighted mean of a floating or complex tensor, such as a loss, on no tape.
Tensor average(const Tensor& x, MPI_Comm comm, const AverageOptions& options = {});

}  // namespace twingrad::mpi
