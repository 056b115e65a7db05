// By LAPACK, or by Eigen for small matrices and where the BLAS would use threads that we may not.
#include <Eigen/LU>
#include <algorithm>
#include <type_traits>

#include "twingrad/kernels/cpu/decompose/lapack.h"
#include "twingrad/kernels/cpu/decompose/lu.h"
#include "twingrad/kernels/cpu/decompose/triangular.h"

namespace twingrad::detail::cpu {
namespace {

template <class T>
Scaled<T> product_of_pivots(const Dense<T>& lu, double sign) {
  Scaled<T> product{T(sign)};
  for (const T pivot : lu.diagonal()) product = product * Scaled<T>(pivot);
  return product;
}

// Partial pivoting can double the elements at each step, though it hardly ever does.
template <class T>
bool has_grown(const Dense<T>& a, const Dense<T>& lu) {
  double largest = 0;
  for (Eigen::Index j = 0; j < lu.cols(); ++j)
    largest = std::max(largest, lu.col(j).head(j + 1).cwiseAbs().maxCoeff());
  return largest > 16 * static_cast<double>(a.rows()) * a.cwiseAbs().maxCoeff();
}

template <class T, bool IsComplete>
class EigenLu final : public DenseLu<T> {
 public:
  explicit EigenLu(const Dense<T>& a) : lu_(a) {
    if constexpr (IsComplete) lu_.setThreshold(0);
  }

  const Dense<T>& factors() const { return lu_.matrixLU(); }

  Dense<T> solve(const Dense<T>& b, bool adjoint) const override {
    if constexpr (!IsComplete && !kIsComplex<T>) {
      if (b.cols() == 1) return solved<Eigen::VectorXd>(b.col(0), adjoint);
    }
    return solved<Dense<T>>(b, adjoint);
  }

  Scaled<T> determinant() const override {
    auto sign = lu_.permutationP().determinant();
    if constexpr (IsComplete) sign *= lu_.permutationQ().determinant();
    return product_of_pivots(factors(), static_cast<double>(sign));
  }

 private:
  template <class B>
  Dense<T> solved(const Eigen::Ref<const B>& b, bool adjoint) const {
    return adjoint ? B(lu_.adjoint().solve(b)) : B(lu_.solve(b));
  }

  std::conditional_t<IsComplete, Eigen::FullPivLU<Dense<T>>, Eigen::PartialPivLU<Dense<T>>> lu_;
};

template <class T>
class LapackLu final : public DenseLu<T> {
 public:
  explicit LapackLu(const Dense<T>& a) : lu_(a), size_(static_cast<int>(a.rows())), swaps_(size_) {
    int info = 0;
    lapack::either<T>(lapack::dgetrf_, lapack::zgetrf_)(&size_, &size_, lu_.data(), &size_,
                                                        swaps_.data(), &info);
  }

  const Dense<T>& factors() const { return lu_; }

  Dense<T> solve(const Dense<T>& b, bool adjoint) const override {
    Dense<T> x = b;
    constexpr Eigen::Index kMostAtOnce = 1 << 20;
    for (Eigen::Index first = 0; first < x.cols(); first += kMostAtOnce) {
      const int count = static_cast<int>(std::min(x.cols() - first, kMostAtOnce));
      int info = 0;
      lapack::either<T>(lapack::dgetrs_, lapack::zgetrs_)(adjoint ? "C" : "N", &size_, &count,
                                                          lu_.data(), &size_, swaps_.data(),
                                                          x.col(first).data(), &size_, &info, 1);
    }
    return x;
  }

  Scaled<T> determinant() const override {
    double sign = 1;
    for (int k = 0; k < size_; ++k) sign = swaps_[k] == k + 1 ? sign : -sign;
    return product_of_pivots(lu_, sign);
  }

 private:
  Dense<T> lu_;
  int size_;
  Eigen::VectorXi swaps_;  // Counted from 1.
};

// A triangular matrix is its own factor.
template <class T>
class OneFactor final : public DenseLu<T> {
 public:
  OneFactor(Dense<T> a, bool is_upper) : a_(std::move(a)), is_upper_(is_upper) {}

  // A x = b is xᵀ Aᵀ = bᵀ, and Aᴴ x = b is xᴴ A = bᴴ.
  Dense<T> solve(const Dense<T>& b, bool adjoint) const override {
    Dense<T> rows = adjoint ? Dense<T>(b.adjoint()) : Dense<T>(b.transpose());
    Triangle<T>{a_.data(), is_upper_, !adjoint}.divide({rows.data(), rows.rows(), rows.cols()});
    return adjoint ? Dense<T>(rows.adjoint()) : Dense<T>(rows.transpose());
  }

  Scaled<T> determinant() const override { return product_of_pivots(a_, 1); }

 private:
  Dense<T> a_;
  bool is_upper_;
};

template <class Partial, class T>
std::unique_ptr<DenseLu<T>> unless_grown(const Dense<T>& a) {
  auto lu = std::make_unique<Partial>(a);
  if (has_grown(a, lu->factors())) return std::make_unique<EigenLu<T, true>>(a);
  return lu;
}

template <class T>
std::unique_ptr<DenseLu<T>> eliminated(const Dense<T>& a) {
  if (const bool is_upper = a.isUpperTriangular(0);
      (is_upper || a.isLowerTriangular(0)) && a.allFinite())
    return std::make_unique<OneFactor<T>>(a, is_upper);
  if constexpr (kHasLapack) {
    if (suits_lapack(a.rows())) return unless_grown<LapackLu<T>>(a);
  }
  return unless_grown<EigenLu<T, false>>(a);
}

}  // namespace

template <class T>
std::unique_ptr<DenseLu<T>> lu_of(const Dense<T>& a) {
  std::unique_ptr<DenseLu<T>> lu = eliminated(a);
  return lu->determinant().fraction() != T(0) ? std::move(lu) : nullptr;
}

template std::unique_ptr<DenseLu<double>> lu_of(const Dense<double>&);
template std::unique_ptr<DenseLu<Complex>> lu_of(const Dense<Complex>&);

}  // namespace twingrad::detail::cpu
