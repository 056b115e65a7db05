// What the ops that read and replace elements share.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

/// Counts a negative position from the end. One that is out of range stays as it is, for the error.
Tensor from_the_end(const Tensor& index, std::int64_t size);
/// In the dtype of `x`. Refuses values that would lose a fraction or an imaginary part.
Tensor values_for(const Tensor& x, const Operand& values);
/// Broadcast to the shape that they will replace.
Tensor fitted(const Tensor& values, const Shape& shape);

}  // namespace twingrad::detail
