// The sparsity pattern of a Jacobian, from the reach (reach.h) of each equation.
#pragma once

#include "twingrad/autograd/graph/equations.h"
#include "twingrad/core/sparse_pattern.h"

namespace twingrad::detail {

/// [elements of the first result, elements of the first argument]. It has each entry that is not 0
/// for some values of the floating tensors.
SparsePattern jacobian_pattern(const Equations& equations, Device device);

}  // namespace twingrad::detail
