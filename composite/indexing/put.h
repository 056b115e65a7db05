// Taking and replacing elements by an index or a mask. None changes its input. Of several values
// for one element the last wins, and the others get a gradient of 0.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// `x` with slice `index[i]` along `dim` replaced by slice i of `source`, or by one value.
Tensor index_copy(const Tensor& x, std::int64_t dim, const Tensor& index, const Tensor& source);
Tensor index_fill(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& value);

/// The bool `mask` and `x` broadcast.
Tensor masked_fill(const Tensor& x, const Tensor& mask, const Operand& value);
/// A vector, in row-major order.
Tensor masked_select(const Tensor& x, const Tensor& mask);

/// `gather`, where the other dims broadcast and a negative index counts from the end. With no dim,
/// both are flattened.
Tensor take_along_dim(const Tensor& x, const Tensor& indices, std::optional<std::int64_t> dim = {});
/// `x` with the elements that `gather(x, dim, index)` reads replaced by those of `source`, which is
/// one number or at least as large as the index. It is PyTorch's `scatter`.
Tensor put_along_dim(const Tensor& x, std::int64_t dim, const Tensor& index, const Operand& source);

}  // namespace twingrad
