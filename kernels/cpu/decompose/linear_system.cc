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

bool all_finite(const DenseMatrix& a) { return a.allFinite(); }
bool all_finite(const SparseMatrix& a) { return a.coeffs().allFinite(); }

void make_absolute(DenseMatrix& a) { a = a.cwiseAbs(); }
void make_absolute(SparseMatrix& a) { a.coeffs() = a.coeffs().abs(); }

DenseMatrix applied(const SparseMatrix& a, bool transposed, const DenseMatrix& x) {
  return transposed ? DenseMatrix(a.transpose() * x) : DenseMatrix(a * x);
}

// Columns lie as the rows of the transpose do.
DenseMatrix applied(const DenseMatrix& a, bool transposed, const DenseMatrix& x) {
  const Eigen::Index n = a.rows();
  const Matrix<double> flipped{a.data(), n, 1};
  DenseMatrix y(n, x.cols());
  tiled_product(Product<double>{
      x.cols(), n, n, {x.data(), n, 1}, transposed ? flipped.transposed() : flipped, y.data(), {}});
  return y;
}

// One round of Hager's method, which is exact where it matters: for an inverse of nearly rank 1.
// The start has no pattern, since null vectors often have one.
double norm_of_inverse(const Lu& lu, Eigen::Index size) {
  DenseMatrix x(size, 1);
  for (Eigen::Index i = 0; i < size; ++i) {
    const double turns = static_cast<double>((i + 1) * (i + 1)) * std::numbers::phi;
    x(i) = turns - std::floor(turns) - 1 / std::numbers::pi;
  }
  x = lu.solve(x, false);
  if (!x.allFinite()) return Limits::infinity();
  for (double& element : x.reshaped()) element = std::copysign(1.0, element);
  x = lu.solve(x, true);
  return x.allFinite() ? x.lpNorm<Eigen::Infinity>() : Limits::infinity();
}

template <class M>
double condition_of(const M& a, const Lu& lu) {
  double norm = 0;
  for (Eigen::Index j = 0; j < a.cols(); ++j) norm = std::max(norm, a.col(j).cwiseAbs().sum());
  return norm * norm_of_inverse(lu, a.rows());
}

// No singular value exceeds the Frobenius norm, so the determinant bounds the least one. For a tiny
// matrix, that bound is mostly good enough, and spares two solves.
double condition_of(const DenseMatrix& a, const DenseLu& lu) {
  const auto n = static_cast<double>(a.rows());
  const double bound = n * std::pow(a.norm(), n) / std::abs(static_cast<double>(lu.determinant()));
  return bound >= 1 && bound < kGoodCondition ? bound : condition_of<DenseMatrix>(a, lu);
}

template <class M>
LinearSystem<M> under(Scaling scaling, const M& a) {
  M balanced = scaled(a, scaling);
  auto lu = lu_of(balanced);
  const double condition = lu ? condition_of(balanced, *lu) : Limits::infinity();
  return {std::move(scaling), std::move(balanced), std::move(lu), condition};
}

// An exponent that brings column k of b, scaled by `exponents`, to the middle of the range.
int centre(const DenseMatrix& b, Eigen::Index k, const Eigen::ArrayXi& exponents) {
  constexpr int kBeyond = 1 << 28;
  int top = -kBeyond;
  int bottom = kBeyond;
  for (Eigen::Index i = 0; i < b.rows(); ++i) {
    if (b(i, k) == 0 || !std::isfinite(b(i, k))) continue;
    const int exponent = std::ilogb(b(i, k)) + exponents[i];
    top = std::max(top, exponent);
    bottom = std::min(bottom, exponent);
  }
  return std::min(-(top + bottom) / 2, 950 - top);
}

}  // namespace

template <class M>
LinearSystem<M> LinearSystem<M>::of(const M& a) {
  if (!all_finite(a)) return {{}, a, lu_of(a), Limits::quiet_NaN()};
  LinearSystem best = under(scaling_of(a, Balance::kRowsFirst), a);
  const auto consider = [&](Balance balance) {
    LinearSystem other = under(scaling_of(a, balance), a);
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
DenseMatrix LinearSystem<M>::solve(const DenseMatrix& b, bool transposed) const {
  if (scaling.is_none()) return solve_balanced(b, transposed);
  const Eigen::ArrayXi& of_equations = transposed ? scaling.columns : scaling.rows;
  Eigen::ArrayXi centres(b.cols());
  for (Eigen::Index k = 0; k < b.cols(); ++k) centres[k] = centre(b, k, of_equations);
  return scaled(solve_balanced(scaled(b, {of_equations, centres}), transposed),
                {transposed ? scaling.rows : scaling.columns, -centres});
}

// Elimination leaves an error that is small beside the largest unknown, but scaling back may
// magnify the others. So they are refined, until each equation holds to the rounding of its terms.
template <class M>
DenseMatrix LinearSystem<M>::solve_balanced(const DenseMatrix& b, bool transposed) const {
  if (!lu) return DenseMatrix::Constant(b.rows(), b.cols(), Limits::quiet_NaN());
  DenseMatrix x = lu->solve(b, transposed);
  if (scaling.is_none()) return x;
  M sizes = balanced;
  make_absolute(sizes);
  const double rounding = 2 * std::sqrt(static_cast<double>(b.rows())) * Limits::epsilon();
  constexpr int kMostRefinements = 8;
  for (int step = 0; step < kMostRefinements; ++step) {
    const DenseMatrix noise = rounding * (applied(sizes, transposed, x.cwiseAbs()) + b.cwiseAbs());
    DenseMatrix residual = b - applied(balanced, transposed, x);
    residual = (residual.array().abs() > noise.array()).select(residual, 0);
    if (residual.isZero(0)) break;
    x += lu->solve(residual, transposed);
  }
  return x;
}

template struct LinearSystem<DenseMatrix>;
template struct LinearSystem<SparseMatrix>;

}  // namespace twingrad::detail::cpu
