#include "twingrad/kernels/cpu/decompose/linear_system.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "twingrad/core/fail.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {
namespace {

using Limits = std::numeric_limits<double>;

// Elimination is exact for a matrix a few roundings away, so a singular one seems about this bad.
constexpr double kSingularCondition = 0.5 / Limits::epsilon();
constexpr double kGoodCondition = 0x1p20;

template <class M>
auto elements_of(M& a) {
  if constexpr (kIsDense<std::remove_const_t<M>>) {
    return a.array();
  } else {
    return a.coeffs();
  }
}

template <class T>
Dense<T> applied(const Sparse<T>& a, bool adjoint, const Dense<T>& x) {
  return adjoint ? Dense<T>(a.adjoint() * x) : Dense<T>(a * x);
}

// Columns lie as the rows of the transpose do.
template <class T>
Dense<T> applied(const Dense<T>& a, bool adjoint, Dense<T> x) {
  const Eigen::Index n = a.rows();
  const Matrix<T> rows{a.data(), n, 1};
  Dense<T> y(n, x.cols());
  if (adjoint) x = x.conjugate();
  multiply<T>({x.cols(), n, n, {x.data(), n, 1}, adjoint ? rows.transposed() : rows, y.data(), {}});
  if (adjoint) y = y.conjugate();
  return y;
}

// One round of Hager's method, which is exact where it matters: for an inverse of nearly rank 1.
// The start has no pattern, since null vectors often have one.
template <class T>
double norm_of_inverse(const Lu<T>& lu, Eigen::Index size) {
  Dense<T> x(size, 1);
  for (Eigen::Index i = 0; i < size; ++i) {
    const double turns = static_cast<double>((i + 1) * (i + 1)) * std::numbers::phi;
    x(i) = turns - std::floor(turns) - 1 / std::numbers::pi;
  }
  x = lu.solve(x, false);
  if (!x.allFinite()) return Limits::infinity();
  for (T& element : x.reshaped()) element = element == T(0) ? T(1) : element / std::abs(element);
  x = lu.solve(x, true);
  return x.allFinite() ? x.cwiseAbs().maxCoeff() : Limits::infinity();
}

template <class M>
double estimated_condition(const M& a, const Lu<typename M::Scalar>& lu) {
  double norm = 0;
  for (Eigen::Index j = 0; j < a.cols(); ++j) norm = std::max(norm, a.col(j).cwiseAbs().sum());
  return norm * norm_of_inverse(lu, a.rows());
}

// No singular value exceeds the Frobenius norm, so the determinant bounds the least one. For a tiny
// matrix, that bound is mostly good enough, and spares two solves.
template <class M, class Factors>
double condition_of(const M& a, const Factors& lu) {
  if constexpr (kIsDense<M>) {
    const auto n = static_cast<double>(a.rows());
    const double bound =
        n * std::pow(a.norm(), n) / std::abs(static_cast<typename M::Scalar>(lu.determinant()));
    if (bound >= 1 && bound < kGoodCondition) return bound;
  }
  return estimated_condition(a, lu);
}

template <class M, class Factorize>
LinearSystem<M> under(Scaling scaling, const M& a, const Factorize& factorize) {
  M balanced = scaled(a, scaling);
  auto lu = factorize(balanced);
  const double condition = lu ? condition_of(balanced, *lu) : Limits::infinity();
  return {std::move(scaling), std::move(balanced), std::move(lu), condition};
}

// The scaling that keeps a matrix symmetric, and leaves its diagonal near 1. None unless that is
// positive.
template <class T>
Scaling scaling_by_diagonal(const Sparse<T>& a) {
  Eigen::ArrayXi exponents(a.rows());
  for (Eigen::Index k = 0; k < a.rows(); ++k) {
    const double element = std::real(a.coeff(k, k));
    if (element <= 0) return {};
    exponents[k] = -std::ilogb(element) / 2;
  }
  return {exponents, exponents};
}

// An exponent that brings column k of b, scaled by `exponents`, to the middle of the range.
template <class T>
int centre(const Dense<T>& b, Eigen::Index k, const Eigen::ArrayXi& exponents) {
  constexpr int kBeyond = 1 << 28;
  int top = -kBeyond;
  int bottom = kBeyond;
  for (Eigen::Index i = 0; i < b.rows(); ++i) {
    const double size = magnitude(b(i, k));
    if (size == 0 || !std::isfinite(size)) continue;
    const int exponent = std::ilogb(size) + exponents[i];
    top = std::max(top, exponent);
    bottom = std::min(bottom, exponent);
  }
  return std::min(-(top + bottom) / 2, 950 - top);
}

}  // namespace

template <class M>
LinearSystem<M> LinearSystem<M>::of(const M& a) {
  if (!elements_of(a).allFinite()) return {{}, a, lu_of(a), Limits::quiet_NaN()};
  if constexpr (!kIsDense<M>) {
    if (Scaling scaling = scaling_by_diagonal(a); !scaling.is_none()) {
      LinearSystem definite = under(std::move(scaling), a, cholesky_of<T>);
      if (!definite.is_singular()) return definite;
    }
  }
  const auto factorize = [](const M& balanced) { return lu_of(balanced); };
  LinearSystem best = under(scaling_of(a, Balance::kRowsFirst), a, factorize);
  const auto consider = [&](Balance balance) {
    LinearSystem other = under(scaling_of(a, balance), a, factorize);
    if (!other.is_singular() && other.condition < best.condition) best = std::move(other);
  };
  if (best.condition > kGoodCondition && !best.scaling.is_none()) consider(Balance::kColumnsFirst);
  if (best.is_singular()) consider(Balance::kLogarithms);
  return best;
}

template <class M>
bool LinearSystem<M>::is_singular() const {
  return condition > kSingularCondition;
}

template <class M>
void LinearSystem<M>::refuse(const std::string& name) const {
  if (!lu) fail(ErrorCode::kSingular, name, " is singular: a pivot is zero");
  fail(ErrorCode::kSingular, name, " is singular, to the rounding of float64: with its rows and ",
       "columns balanced, its condition number is over 1e",
       std::floor(std::log10(std::min(condition, Limits::max()))));
}

template <class M>
auto LinearSystem<M>::solve(const Dense<T>& b, bool adjoint) const -> Dense<T> {
  if (scaling.is_none()) return solve_balanced(b, adjoint);
  const Eigen::ArrayXi& of_equations = adjoint ? scaling.columns : scaling.rows;
  Eigen::ArrayXi centres(b.cols());
  for (Eigen::Index k = 0; k < b.cols(); ++k) centres[k] = centre(b, k, of_equations);
  return scaled(solve_balanced(scaled(b, {of_equations, centres}), adjoint),
                {adjoint ? scaling.rows : scaling.columns, -centres});
}

// Elimination leaves an error that is small beside the largest unknown, but scaling back may
// magnify the others. So they are refined, until each equation holds to the rounding of its terms.
template <class M>
auto LinearSystem<M>::solve_balanced(const Dense<T>& b, bool adjoint) const -> Dense<T> {
  if (!lu) return Dense<T>::Constant(b.rows(), b.cols(), Limits::quiet_NaN());
  Dense<T> x = lu->solve(b, adjoint);
  if (scaling.is_none()) return x;
  M sizes = balanced;
  elements_of(sizes) = elements_of(sizes).abs().template cast<T>();
  const double rounding = 2 * std::sqrt(static_cast<double>(b.rows())) * Limits::epsilon();
  constexpr int kMostRefinements = 8;
  for (int step = 0; step < kMostRefinements; ++step) {
    const Dense<T> terms = applied<T>(sizes, adjoint, x.cwiseAbs().template cast<T>());
    const Dense<double> noise = rounding * (terms.real() + b.cwiseAbs());
    Dense<T> residual = b - applied(balanced, adjoint, x);
    residual = (residual.array().abs() > noise.array()).select(residual, T(0));
    if (residual.isZero(0)) break;
    x += lu->solve(residual, adjoint);
  }
  return x;
}

template struct LinearSystem<Dense<double>>;
template struct LinearSystem<Dense<Complex>>;
template struct LinearSystem<Sparse<double>>;
template struct LinearSystem<Sparse<Complex>>;

}  // namespace twingrad::detail::cpu
