// The op behind `scan`. Its inputs are the first states, the tensors to slice, and those that all
// steps share; its body takes them in that order. Its outputs are the last states, the stacked
// outputs and, if it keeps them, the stacked states that the steps started from.
#pragma once

#include <cstdint>

#include "twingrad/autograd/graph/body.h"
#include "twingrad/autograd/graph/closure.h"
#include "twingrad/composite/solvers/scan.h"

namespace twingrad::detail {

struct Loop {
  Payload body;
  std::size_t states;
  std::size_t sliced;
  /// 1 or more.
  std::int64_t length;
  bool reverse = false;
  /// It does so in any case if it goes on the tape.
  bool keeps_states = false;
};

TensorVector run_loop(const Loop& loop, const TensorVector& inputs);

/// The same from the first states to the last ones and the outputs, with the body's `draws` among
/// the sliced tensors, and with the memory that `LoopOptions::checkpoint` promises if asked.
TensorVector run_closure(const Closure& step, const TensorVector& h0, const TensorVector& xs,
                         std::int64_t length, const LoopOptions& options);

}  // namespace twingrad::detail
