// Reading at positions that a tensor gives. Indices are int32 or int64. One outside its range, as a
// negative one is, is an error before anything is written.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// The slices of `x` along `dim` that a 1-D `index` names, in its order.
Tensor index_select(const Tensor& x, std::int64_t dim, const Tensor& index);

/// For dim 0 of a matrix, result[i][j] = x[index[i][j]][j]. `index` has the rank of `x`, and is no
/// larger in any other dim.
Tensor gather(const Tensor& x, std::int64_t dim, const Tensor& index);

}  // namespace twingrad
