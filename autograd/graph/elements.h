// Runs equations on tiny tensors as ops on single numbers. Slices, joins and broadcasts then cost
// nothing, and all the rest fuses into one group of scalars (kernels/cpu/fused/scalar_program.h).
#pragma once

#include <vector>

#include "twingrad/autograd/graph/equations.h"
#include "twingrad/autograd/op/lists.h"

namespace twingrad::detail {

/// Whether the ops allow that, and have so few elements that it is faster.
bool suits_elements(const Equations& equations);

/// For contiguous arguments on the CPU. Each result is its elements in row-major order, as 0-d
/// tensors that may be shared.
std::vector<TensorVector> run_by_elements(const Equations& equations,
                                          const TensorVector& arguments);

}  // namespace twingrad::detail
