// How an elementwise kernel finds its operands' elements: strides, broadcasting, half types and
// weak numbers.
#pragma once

#include "twingrad/kernels/cuda/kernels.h"
#include "twingrad/kernels/merged_dims.h"

namespace twingrad::detail::gpu {

/// A kernel's argument. Dims that all operands step through evenly are merged.
struct Walk {
  static constexpr int kMostDims = 6;
  static constexpr int kMostOperands = kMaxOperands;

  struct Operand {
    bool defined = false;
    DType dtype = kBool;
    /// Null for a number.
    std::byte* data = nullptr;
    int64_t strides[kMostDims] = {};
    alignas(16) std::byte number[16] = {};
  };

  int64_t count = 1;
  /// The innermost dim comes first.
  int rank = 0;
  int64_t sizes[kMostDims] = {};
  Operand operands[kMostOperands] = {};
};

/// Calls `start` with walks that together cover `shape`, of which it takes several only where there
/// are too many dims. A weak number must have the dtype that it is read in.
void for_each_walk(const Shape& shape, Arrays arrays, void (*start)(const Walk&));

/// A number in another dtype, on the host.
Array number_as(const Array& weak, DType dtype);

}  // namespace twingrad::detail::gpu
