// The rows of a Jacobian, by backward passes over batches of cotangents.
#pragma once

#include "twingrad/autograd/op/lists.h"

namespace twingrad::detail {

/// For each variable that can vary, [elements of y, its elements]. `y` is real and not empty.
TensorVector jacobian_rows(const Tensor& y, const TensorVector& variables, bool create_graph);

}  // namespace twingrad::detail
