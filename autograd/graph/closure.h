// Turns a user's function into a body, and the tensors that it captures.
#pragma once

#include "twingrad/autograd/graph/body.h"

namespace twingrad::detail {

/// The body takes the function's own arguments, then the draws, then the captured tensors.
struct Closure {
  SharedBody body;
  /// They keep their places on the tape. Whatever the function computes from captured tensors alone
  /// is computed once, and is among them.
  TensorVector captured;
  /// The function's random ops, with a result for each.
  Equations draws;
};

/// Runs `f` twice, and refuses it if the runs differ, or if it returns an undefined tensor.
Closure closure_of(const Function& f, const TensorVector& examples);

/// The same for a function that must not draw.
Closure closure_without_draws(const Function& f, const TensorVector& examples);

}  // namespace twingrad::detail
