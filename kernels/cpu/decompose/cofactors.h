// The derivatives of a determinant, of every order and at every rank.
#pragma once

#include <vector>

#include "twingrad/kernels/cpu/decompose/linear_system.h"

namespace twingrad::detail::cpu {

/// The derivative of the determinant for each element, differentiated along each of `directions` in
/// turn.
template <class T>
Dense<T> cofactors_of(const LinearSystem<Dense<T>>& a, std::vector<Dense<T>> directions);

}  // namespace twingrad::detail::cpu
