// Products of vectors and tensors, and distances, in any dtype but bool. None conjugates an
// operand.
#pragma once

#include <cstdint>

#include "twingrad/autograd/sparse_tensor.h"

namespace twingrad {

struct AddmmOptions {
  /// Multiplies `x`, which is not read if this is 0.
  Scalar beta = 1;
  /// Multiplies the product.
  Scalar alpha = 1;
};

struct CdistOptions {
  double p = 2;
};

/// Of two vectors.
Tensor dot(const Tensor& a, const Tensor& b);
Tensor outer(const Tensor& a, const Tensor& b);
/// The cross product along a dim of size 3. The other dims broadcast.
Tensor cross(const Tensor& a, const Tensor& b, std::int64_t dim = -1);
/// A copy of `b` for each element of `a`, times that element.
Tensor kron(const Tensor& a, const Tensor& b);
/// The sum of a matrix's diagonal.
Tensor trace(const Tensor& a);
/// Sums over the last `count` dims of `a` and the first of `b`, or over pairs of dims.
Tensor tensordot(const Tensor& a, const Tensor& b, std::int64_t count = 2);
Tensor tensordot(const Tensor& a, const Tensor& b, const Dims& a_dims, const Dims& b_dims);
/// beta x + alpha a b, for matrices of which one may be sparse.
Tensor addmm(const Tensor& x, const Value& a, const Value& b, const AddmmOptions& options = {});

/// The p-norm of the difference between each row of `a` and each of `b`, for floating matrices
/// whose batches broadcast. It forms all those differences, and so keeps the digits of close
/// points.
Tensor cdist(const Tensor& a, const Tensor& b, const CdistOptions& options = {});

}  // namespace twingrad
