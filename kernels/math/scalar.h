// The formulas' vocabulary on the host's plain numbers: bool, integers, floats and complex numbers.
#pragma once

#include <cmath>
#include <complex>
#include <concepts>
#include <type_traits>

#include "twingrad/core/device_code.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/kernels/math/wrapping.h"

namespace twingrad::detail::scalar {

[[noreturn]] inline int divided_by_zero() {
  fail(ErrorCode::kInvalidArgument, "integer division by zero");
}

#include "twingrad/kernels/math/scalar.inc"
// complex.inc builds on scalar.inc.
#include "twingrad/kernels/math/complex.inc"

}  // namespace twingrad::detail::scalar
