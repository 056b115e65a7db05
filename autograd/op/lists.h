// The lists that functions take and return.
#pragma once

#include <vector>

#include "twingrad/autograd/sparse_tensor.h"

namespace twingrad::detail {

using TensorVector = std::vector<Tensor>;

/// `stored()` of each.
TensorVector stored_in(const std::vector<Value>& values);
/// `storing` for each.
std::vector<Value> storing(const std::vector<Value>& like, const TensorVector& stored);
/// The result of a function that must have just one.
Tensor only_output(const TensorVector& outputs);

}  // namespace twingrad::detail
