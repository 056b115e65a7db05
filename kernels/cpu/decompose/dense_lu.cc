// By LAPACK, or by Eigen for small matrices and where the BLAS would use threads that we may not.
#include <Eigen/LU>
#include <algorithm>
#include <cstddef>
#include <type_traits>

#include "twingrad/kernels/cpu/decompose/lu.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

#ifdef TWINGRAD_HAVE_LAPACK
// NOLINTBEGIN(readability-identifier-naming): Fortran's names.
extern "C" {
void dgetrf_(const int* rows, const int* columns, double* a, const int* leading, int* swaps,
             int* info);
void dgetrs_(const char* transpose, const int* size, const int* count, const double* lu,
             const int* lu_leading, const int* swaps, double* b, const int* b_leading, int* info,
             std::size_t transpose_length);
}
// NOLINTEND(readability-identifier-naming)
#endif

namespace twingrad::detail::cpu {
namespace {

Scaled<double> product_of_pivots(const DenseMatrix& lu, double sign) {
  Scaled<double> product(sign);
  for (const double pivot : lu.diagonal()) product = product * Scaled<double>(pivot);
  return product;
}

// Partial pivoting can double the elements at each step, though it hardly ever does.
bool has_grown(const DenseMatrix& a, const DenseMatrix& lu) {
  double largest = 0;
  for (Eigen::Index j = 0; j < lu.cols(); ++j)
    largest = std::max(largest, lu.col(j).head(j + 1).lpNorm<Eigen::Infinity>());
  return largest > 16 * static_cast<double>(a.rows()) * a.lpNorm<Eigen::Infinity>();
}

template <bool IsComplete>
class EigenLu final : public DenseLu {
 public:
  explicit EigenLu(const DenseMatrix& a) : lu_(a) {
    if constexpr (IsComplete) lu_.setThreshold(0);
  }

  const DenseMatrix& factors() const { return lu_.matrixLU(); }

  DenseMatrix solve(const DenseMatrix& b, bool transposed) const override {
    if constexpr (!IsComplete) {
      if (b.cols() == 1) return solved<Eigen::VectorXd>(b.col(0), transposed);
    }
    return solved<DenseMatrix>(b, transposed);
  }

  Scaled<double> determinant() const override {
    auto sign = lu_.permutationP().determinant();
    if constexpr (IsComplete) sign *= lu_.permutationQ().determinant();
    return product_of_pivots(factors(), static_cast<double>(sign));
  }

 private:
  template <class B>
  DenseMatrix solved(const Eigen::Ref<const B>& b, bool transposed) const {
    return transposed ? B(lu_.transpose().solve(b)) : B(lu_.solve(b));
  }

  std::conditional_t<IsComplete, Eigen::FullPivLU<DenseMatrix>, Eigen::PartialPivLU<DenseMatrix>>
      lu_;
};

#ifdef TWINGRAD_HAVE_LAPACK
class LapackLu final : public DenseLu {
 public:
  static constexpr Eigen::Index kSmallest = 32;

  explicit LapackLu(const DenseMatrix& a)
      : lu_(a), size_(static_cast<int>(a.rows())), swaps_(size_) {
    int info = 0;
    dgetrf_(&size_, &size_, lu_.data(), &size_, swaps_.data(), &info);
  }

  const DenseMatrix& factors() const { return lu_; }

  DenseMatrix solve(const DenseMatrix& b, bool transposed) const override {
    DenseMatrix x = b;
    constexpr Eigen::Index kMostAtOnce = 1 << 20;
    for (Eigen::Index first = 0; first < x.cols(); first += kMostAtOnce) {
      const int count = static_cast<int>(std::min(x.cols() - first, kMostAtOnce));
      int info = 0;
      dgetrs_(transposed ? "T" : "N", &size_, &count, lu_.data(), &size_, swaps_.data(),
              x.col(first).data(), &size_, &info, 1);
    }
    return x;
  }

  Scaled<double> determinant() const override {
    double sign = 1;
    for (int k = 0; k < size_; ++k) sign = swaps_[k] == k + 1 ? sign : -sign;
    return product_of_pivots(lu_, sign);
  }

 private:
  DenseMatrix lu_;
  int size_;
  Eigen::VectorXi swaps_;  // Counted from 1.
};
#endif

template <class Partial>
std::unique_ptr<DenseLu> unless_grown(const DenseMatrix& a) {
  auto lu = std::make_unique<Partial>(a);
  if (has_grown(a, lu->factors())) return std::make_unique<EigenLu<true>>(a);
  return lu;
}

std::unique_ptr<DenseLu> eliminated(const DenseMatrix& a) {
#ifdef TWINGRAD_HAVE_LAPACK
  if (a.rows() >= LapackLu::kSmallest && blas_keeps_to_our_threads())
    return unless_grown<LapackLu>(a);
#endif
  return unless_grown<EigenLu<false>>(a);
}

}  // namespace

std::unique_ptr<DenseLu> lu_of(const DenseMatrix& a) {
  std::unique_ptr<DenseLu> lu = eliminated(a);
  return lu->determinant().fraction() != 0 ? std::move(lu) : nullptr;
}

}  // namespace twingrad::detail::cpu
