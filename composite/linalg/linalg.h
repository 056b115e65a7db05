// Square matrices, floating or complex, in the last two dims of a batch. They are decomposed in
// float64. A matrix is singular if its condition number is too large for that, however its rows and
// columns are scaled.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct CholeskyOptions {
  bool upper = false;
};

struct SolveTriangularOptions {
  /// Which triangle is read.
  bool upper = false;
  /// Without it, the result is the x with x a = b.
  bool left = true;
  /// Takes the diagonal as ones.
  bool unitriangular = false;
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
/// The lower triangular L with L Lᴴ = (a + aᴴ) / 2, which must be positive definite. Refuses a
/// matrix that is far from symmetric.
Tensor cholesky(const Tensor& a, const CholeskyOptions& options = {});
/// The x with L Lᴴ x = b, for a `factor` from `cholesky`. Refuses one that is far from triangular.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const CholeskyOptions& options = {});
/// The x with a x = b, for matrices b. Refuses a zero on the diagonal.
Tensor solve_triangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options);
/// Its derivatives of every order are right at singular matrices too.
Tensor det(const Tensor& a);
/// The gradient refuses a singular matrix, where it is infinite.
SignAndLogAbsDet slogdet(const Tensor& a);
/// The exponential's series, with matrix products.
Tensor matrix_exp(const Tensor& a);

}  // namespace twingrad
