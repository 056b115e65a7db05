// The two ways to start a kernel. Neither has atomics, so results do not depend on scheduling.
//
// `launch(count, f)` calls `f(i)` for each i below `count`, in any order and at once.
//
// `launch_blocks(blocks, f)` calls `f(block)` for each block, likewise. A block is a few threads,
// its lanes, which share memory and work in phases:
//
//   block.index, block.stage, block.lanes
//   block.shared<T>()   the shared memory, which starts with no values
//   block.phase(g)      calls `g(lane)` on each lane, and then waits for them all
//   block.any(g)        a phase that tells every lane whether any `g(lane)` returned true
//   block.once(g)       calls `g()` on one lane, and does not wait
//
// With several `blocks.stages`, each block is called once in each stage, and sees what all blocks
// wrote in the earlier ones. A block must end each use of its shared memory with a phase.
//
// On a GPU every lane runs the code between the phases, so that code writes to no memory, and a
// phase changes none of its variables. The tests build the same kernels for the host, with a
// launcher of their own, which runs that code once, and each phase's lanes in a shuffled order.
#pragma once

#include <cstdint>

#include "twingrad/core/device_code.h"
#include "twingrad/kernels/cuda/scope.h"
#include "twingrad/kernels/cuda/toolkit.h"

#ifdef __CUDACC__
#include "twingrad/kernels/cuda/toolkit/launcher.h"
#else
#include "tests/cuda/on_host/launcher.h"
#endif

namespace twingrad::detail::gpu {

#include "twingrad/kernels/cuda/collectives.inc"

/// The index has the type of `count`.
template <class Index, class F>
void launch(Index count, const F& f) {
  if (count == 0) return;
  ++counts().launches;
  start_indices(count, f);
}

template <class F>
void launch_blocks(const toolkit::Blocks& blocks, const F& f) {
  if (blocks.count == 0) return;
  ++counts().launches;
  start_blocks(blocks, f);
}

}  // namespace twingrad::detail::gpu
