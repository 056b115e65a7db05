// Square matrices of a real floating dtype, in the last two dims of a batch. They are decomposed in
// float64. A matrix is singular if its condition number is too large for that, however its rows and
// columns are scaled.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct CholeskyOptions {
  bool upper = false;
};

struct SignAndLogAbsDet {
  Tensor sign;
  Tensor logabsdet;
};

/// The x with a x = b. `b` is matrices, or vectors if it is 1-D or has the shape of `a` less its
/// last dim. Batches broadcast. Refuses a singular `a`.
Tensor solve(const Tensor& a, const Tensor& b);
/// Refuses a singular matrix.
Tensor inv(const Tensor& a);
/// The lower triangular L with L Lᵀ = (a + aᵀ) / 2, which must be positive definite. Refuses a
/// matrix that is far from symmetric.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});
/// Its derivatives of every order are right at singular matrices too.
Tensor det(const Tensor& a);
/// The gradient refuses a singular matrix, where it is infinite.
SignAndLogAbsDet slogdet(const Tensor& a);

/// The cross product along a dim of size 3, in any dtype but bool. The other dims broadcast.
Tensor cross(const Tensor& a, const Tensor& b, std::int64_t dim = -1);

}  // namespace twingrad
