#pragma once

#include <cstddef>
#include <cstdint>

#include "twingrad/kernels/kernel.h"

namespace twingrad::detail {

inline constexpr std::size_t kMaxOperands = 8;

/// One or more adjacent dims that every array crosses evenly. Strides are in elements.
struct MergedDim {
  std::int64_t size = 1;
  std::int64_t strides[kMaxOperands] = {};
};
using MergedDims = SmallVector<MergedDim, 4>;

/// Innermost first, and without those of size 1. Each defined array broadcasts to `shape`.
MergedDims merged_dims(const Shape& shape, Arrays arrays);

}  // namespace twingrad::detail
