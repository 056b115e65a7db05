// What modules and optimizers ask of their parameters and options.
#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

/// The same for all copies of a handle.
const void* identity_of(const Tensor& x);
/// Undefined for a frozen parameter, even if it has one from earlier.
Tensor live_grad(const Tensor& parameter);

/// Refuses an option that is negative or not finite.
void require_nonnegative(const char* name, double value);

}  // namespace twingrad::detail
