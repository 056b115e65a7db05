// Triangular factors of a dense or a sparse matrix, of double or `Complex`.
#pragma once

#include <Eigen/SparseCore>
#include <cstdint>
#include <memory>

#include "twingrad/kernels/cpu/decompose/matrices.h"
#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::cpu {

template <class T>
using EigenSparse = Eigen::SparseMatrix<T, Eigen::ColMajor, std::int64_t>;

/// Eigen 3.4's copies where it could move, and leaks if memory runs out in its copy constructor.
template <class T>
struct Sparse : EigenSparse<T> {
  explicit Sparse(Eigen::Index size) : EigenSparse<T>(size, size) {}
  Sparse(const Sparse& other) : Sparse(0) { EigenSparse<T>::operator=(other); }
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): even an empty matrix allocates.
  Sparse(Sparse&& other) : Sparse(0) { this->swap(other); }
  Sparse& operator=(Sparse&& other) noexcept {
    this->swap(other);
    return *this;
  }
};

template <class M>
inline constexpr bool kIsDense = std::is_same_v<M, Dense<typename M::Scalar>>;

template <class T>
class Lu {
 public:
  virtual ~Lu() = default;
  /// With the matrix, or with its conjugate transpose.
  virtual Dense<T> solve(const Dense<T>& b, bool adjoint) const = 0;
};

template <class T>
class DenseLu : public Lu<T> {
 public:
  virtual Scaled<T> determinant() const = 0;
};

/// Null if a pivot is zero. No matrix is empty.
template <class T>
std::unique_ptr<DenseLu<T>> lu_of(const Dense<T>& a);
/// Also null if `a` is not finite.
template <class T>
std::unique_ptr<Lu<T>> lu_of(const Sparse<T>& a);
/// For a matrix whose diagonal is near 1. Null unless it is Hermitian, to within rounding, and
/// positive definite.
template <class T>
std::unique_ptr<Lu<T>> cholesky_of(const Sparse<T>& a);

}  // namespace twingrad::detail::cpu
