// The ops that rearrange elements. All but `cat` return a view of the same storage; `reshape`
// copies if no strides can show the result.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct SliceOptions {
  /// At least 1.
  std::int64_t step = 1;
};

/// One size may be -1, for whatever is left.
Tensor reshape(const Tensor& x, const Shape& shape);
/// Dim i of the result is dim `dims[i]` of `x`.
Tensor permute(const Tensor& x, const Dims& dims);
Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1);
/// A size of -1 keeps that of `x`.
Tensor broadcast_to(const Tensor& x, const Shape& shape);
/// Python's `start:end:step` along `dim`: negative bounds count from the end, and both are clamped.
Tensor slice(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t end,
             const SliceOptions& options = {});
/// Joins tensors along an existing dim, promoting their dtypes.
Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim = 0);

}  // namespace twingrad
