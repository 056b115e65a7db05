#pragma once

#include <cstdint>

#include "twingrad/core/dtype.h"
#include "twingrad/kernels/cpu/elementwise/tiling.h"

namespace twingrad::detail::cpu {

using Converter = void (*)(const Patch& from, const Patch& to, std::int64_t rows,
                           std::int64_t columns);

/// Copies a patch between any two dtypes. A complex number loses its imaginary part. A float
/// becomes an integer by rounding toward zero, saturating, with NaN as 0.
Converter converter(DType from, DType to);

}  // namespace twingrad::detail::cpu
