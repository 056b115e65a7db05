// LU factors of a dense or a sparse matrix.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <cstdint>
#include <memory>

#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::cpu {

using DenseMatrix = Eigen::MatrixXd;
using SparseMatrix = Eigen::SparseMatrix<double, Eigen::ColMajor, std::int64_t>;

class Lu {
 public:
  virtual ~Lu() = default;
  virtual DenseMatrix solve(const DenseMatrix& b, bool transposed) const = 0;
};

class DenseLu : public Lu {
 public:
  virtual Scaled<double> determinant() const = 0;
};

/// Null if a pivot is zero. No matrix is empty.
std::unique_ptr<DenseLu> lu_of(const DenseMatrix& a);
/// Also null if `a` is not finite.
std::unique_ptr<Lu> lu_of(const SparseMatrix& a);

}  // namespace twingrad::detail::cpu
