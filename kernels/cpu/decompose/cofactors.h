// The derivatives of a determinant, of every order and at every rank.
#pragma once

#include <vector>

#include "twingrad/kernels/cpu/decompose/linear_system.h"

namespace twingrad::detail::cpu {

/// The gradient of the determinant, differentiated along each of `directions` in turn.
DenseMatrix cofactors_of(const LinearSystem<DenseMatrix>& a, std::vector<DenseMatrix> directions);

}  // namespace twingrad::detail::cpu
