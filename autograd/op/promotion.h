// PyTorch's type promotion. Operands rank as tensors, then 0-d tensors, then C++ numbers, and a
// lower rank changes the result only if it is of a higher kind: bool, integer, floating, complex.
#pragma once

#include <optional>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// The common dtype of the defined inputs from `first` on.
DType result_type(Inputs inputs, std::size_t first = 0);

struct Promoted {
  Tensors inputs;
  /// The half type that float32 results must be rounded to, if any.
  std::optional<DType> rounded;
};

/// The inputs of an elementwise op, cast to their common dtype; to float32 if that is an integer
/// type and the op takes none. Nothing loses precision before the op has run: C++ numbers stay as
/// they are, arithmetic on numbers alone is in float64, and a half type meets a wider 0-d tensor in
/// float32.
Promoted promoted(const Op& op, Inputs inputs, Device device);

/// `cast`, which puts a weak number on the device of the tensor that it is about to meet.
Tensor cast_beside(const Tensor& x, DType dtype, const Tensor& partner);

/// The dtype that a C++ number of this kind gives a tensor.
constexpr DType default_type(DType number) {
  if (!is_differentiable(number)) return number;
  return is_complex(number) ? kComplex64 : kFloat32;
}

/// For an option `dtype`: `x` cast to it, if it is given.
Tensor as_asked(const Tensor& x, std::optional<DType> dtype);
/// A half type as float32; any other tensor as it is.
Tensor widened(const Tensor& x);
/// Bool and integers as int64, in which they are summed and multiplied; any other tensor as it is.
Tensor accumulable(const Tensor& x);

}  // namespace twingrad::detail
