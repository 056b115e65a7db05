// launch.h on a GPU.
#pragma once

#include <cooperative_groups.h>

#include "twingrad/kernels/cuda/toolkit/runtime.h"

namespace twingrad::detail::gpu {

#include "twingrad/kernels/cuda/toolkit/block.inc"

// Without the second bound, ptxas spills a few registers to fit in one more thread block.
template <class Index, class F>
__global__ void __launch_bounds__(toolkit::Blocks::kFewestThreads, 1)
    for_each_index(Index count, const __grid_constant__ F f) {
  const Index i = static_cast<Index>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i < count) f(i);
}

// With several stages, the grid is no larger than the GPU holds, and its threads take blocks in
// turn.
template <class F>
__global__ void __launch_bounds__(toolkit::Blocks::kMostLanes, 1)
    for_each_block(std::int64_t count, int stages, int lane_bits, int shared_bytes,
                   const __grid_constant__ F f) {
  const std::int64_t at_once = (std::int64_t{gridDim.x} * blockDim.x) >> lane_bits;
  for (int stage = 0; stage < stages; ++stage) {
    if (stage > 0) cooperative_groups::this_grid().sync();
    Block block(lane_bits, shared_bytes);
    for (block.stage = stage; count > block.index; block.index += at_once) f(block);
  }
}

// Unlike <<< >>>, cudaLaunchKernelEx returns its own status, rather than leave it among the host's.
template <class Index, class F>
void start_indices(Index count, const F& f) {
  const cudaLaunchConfig_t config = toolkit::config_for(toolkit::Blocks{count});
  toolkit::require(cudaLaunchKernelEx(&config, for_each_index<Index, F>, count, f),
                   "starting a kernel");
}

template <class F>
void start_blocks(const toolkit::Blocks& blocks, const F& f) {
  const auto kernel = for_each_block<F>;
  const cudaLaunchConfig_t config =
      blocks.stages > 1 ? toolkit::cooperative_config_for(blocks, reinterpret_cast<void*>(kernel))
                        : toolkit::config_for(blocks);
  toolkit::require(cudaLaunchKernelEx(&config, kernel, blocks.count, blocks.stages,
                                      blocks.lane_bits(), blocks.aligned_bytes(), f),
                   "starting a kernel");
}

}  // namespace twingrad::detail::gpu
