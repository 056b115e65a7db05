#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// The matrix product over the last two dims; the others broadcast. A 1-D operand is a row on the
/// left and a column on the right. Both operands must have one dtype.
Tensor matmul(const Tensor& a, const Tensor& b);

/// x Wᵀ + bias, for x of [..., in], a weight of [out, in] and an optional bias of [out].
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

}  // namespace twingrad
