// The functions of kernels/math, for device code.
#pragma once

#include <math.h>
#include <string.h>

#include <cuda/std/cmath>
#include <cuda/std/concepts>
#include <cuda/std/type_traits>

#include "twingrad/kernels/cuda/elements.h"

namespace twingrad::detail::gpu::math {

// The shared code names the standard library, which on a GPU is libcu++.
namespace std = ::cuda::std;

// Divisors are checked before the kernel starts.
TG_DEVICE inline int divided_by_zero() { return 0; }

// clang-format off
#include "twingrad/kernels/math/scalar.inc"
#include "twingrad/kernels/math/complex.inc"
#include "twingrad/kernels/cuda/floats.inc"
#include "twingrad/kernels/math/convert.inc"
// clang-format on

}  // namespace twingrad::detail::gpu::math
