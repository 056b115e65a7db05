// Joins the GPUs of a communicator's ranks, so that they can sum and broadcast through NCCL.
#pragma once

#include <mpi.h>

#include "twingrad/core/backend.h"

namespace twingrad::detail {

/// The ranks' GPUs, joined on first use and kept with the communicator. Every rank must call this.
const Team& team_for(MPI_Comm comm, Device device);

}  // namespace twingrad::detail
