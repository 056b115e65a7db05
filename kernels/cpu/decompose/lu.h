// LU factors of a dense or a sparse matrix.
#pragma once

#include <Eigen/Core>
#include <Eigen/SparseCore>
#include <cstdint>
#include <memory>

#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::cpu {

using DenseMatrix = Eigen::MatrixXd;
using EigenSparse = Eigen::SparseMatrix<double, Eigen::ColMajor, std::int64_t>;

/// Eigen 3.4's copies where it could move, and leaks if memory runs out in its copy constructor.
struct SparseMatrix : EigenSparse {
  explicit SparseMatrix(Eigen::Index size) : EigenSparse(size, size) {}
  SparseMatrix(const SparseMatrix& other) : SparseMatrix(0) { EigenSparse::operator=(other); }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): even an empty matrix allocates.
  SparseMatrix(SparseMatrix&& other) : SparseMatrix(0) { swap(other); }
  SparseMatrix& operator=(SparseMatrix&& other) noexcept {
    swap(other);
    return *this;
  }
};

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
