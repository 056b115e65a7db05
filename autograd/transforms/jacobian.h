// A dense Jacobian of values that are on the tape.
#pragma once

#include "twingrad/autograd/op/lists.h"

namespace twingrad::detail {

/// `[k][i]` has the dims of output k and then those of variable i, and is undefined unless both are
/// floating or complex. Refuses a complex output.
std::vector<TensorVector> jacobian_blocks(const TensorVector& outputs,
                                          const TensorVector& variables, bool create_graph);

/// From a stack of the derivatives of y for each element of x, to that shape.
Tensor from_columns(const Tensor& columns, const Tensor& y, const Tensor& x);

}  // namespace twingrad::detail
