// PyTorch's type promotion. Operands rank as tensors, then 0-d tensors, then C++ numbers, and a
// lower rank changes the result only if it is of a higher kind: bool, integer, floating, complex.
#pragma once

#include "twingrad/autograd/op.h"

namespace twingrad::detail {

/// The common dtype of the defined inputs from `first` on.
DType result_type(Inputs inputs, std::size_t first = 0);

/// The inputs of an elementwise op, cast to their common dtype; to float32 if that is an integer
/// type and the op takes none. C++ numbers stay as they are, so that a half-precision op meets them
/// in float32.
Tensors promoted(const Op& op, Inputs inputs);

/// The dtype that a C++ number of this kind gives a tensor.
constexpr DType default_type(DType number) {
  if (!is_differentiable(number)) return number;
  return is_complex(number) ? kComplex64 : kFloat32;
}

/// A half type as float32; any other tensor as it is.
Tensor widened(const Tensor& x);
/// Bool and integers as int64, in which they are summed and multiplied; any other tensor as it is.
Tensor accumulable(const Tensor& x);

}  // namespace twingrad::detail
