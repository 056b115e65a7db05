// det(A) A⁻ᵀ has no value at a singular matrix, and its derivatives cancel near one. But complete
// pivoting gives P A Q = L D U, with D diagonal and well-conditioned unit triangles. Up to its
// sign, det(A + V) is then det(D + L⁻¹ P V Q U⁻¹), and at a diagonal matrix the derivatives of a
// determinant are sums of products.
#include "twingrad/kernels/cpu/decompose/cofactors.h"

#include <Eigen/LU>
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

namespace twingrad::detail::cpu {
namespace {

using Eigen::Index;

// With k directions, a term of the determinant takes one element from each, one from the gradient's
// own direction, and the pivots of all the other rows. Results are in units of the product of the
// `leading()` pivots, which is the largest such product.
template <class T>
class DiagonalCofactors {
 public:
  DiagonalCofactors(const Eigen::VectorX<T>& pivots, const std::vector<Dense<T>>& directions)
      : pivots_(pivots),
        directions_(directions),
        sums_(Dense<T>::Zero(pivots.size(), pivots.size())) {
    choose_rows();
  }

  const Dense<T>& sums() const { return sums_; }

 private:
  Index leading() const { return pivots_.size() - std::ssize(directions_) - 1; }
  bool is_chosen(Index row) const {
    return std::find(rows_.begin(), rows_.end(), row) != rows_.end();
  }

  void choose_rows() {
    if (rows_.size() > directions_.size()) {
      columns_ = rows_;
      return choose_columns(0, share_of_pivots());
    }
    for (Index row = 0; row < pivots_.size(); ++row) {
      if (is_chosen(row)) continue;
      rows_.push_back(row);
      choose_rows();
      rows_.pop_back();
    }
  }

  // For each leading pivot that the chosen rows leave out, a later one comes in.
  T share_of_pivots() const {
    T share = 1;
    Index later = leading();
    for (const Index row : rows_) {
      if (row >= leading()) continue;
      while (is_chosen(later)) ++later;
      share *= pivots_[later++] / pivots_[row];
    }
    return share;
  }

  // Goes through the permutations of the chosen rows by swaps, each of which changes the sign.
  void choose_columns(std::size_t k, T term) {
    if (term == T(0)) return;
    if (k == directions_.size()) {
      sums_(rows_[k], columns_[k]) += term;
      return;
    }
    for (std::size_t other = k; other < columns_.size(); ++other) {
      std::swap(columns_[k], columns_[other]);
      choose_columns(k + 1, (other == k ? term : -term) * directions_[k](rows_[k], columns_[k]));
      std::swap(columns_[k], columns_[other]);
    }
  }

  const Eigen::VectorX<T>& pivots_;
  const std::vector<Dense<T>>& directions_;
  std::vector<Index> rows_;
  std::vector<Index> columns_;
  Dense<T> sums_;
};

// The cofactors of a balanced matrix are `factor` times the result.
template <class T>
Dense<T> at_any_rank(const Dense<T>& a, std::vector<Dense<T>> directions, Scaled<T>& factor) {
  const Index leading = a.rows() - std::ssize(directions) - 1;
  const Eigen::FullPivLU<Dense<T>> lu(a);
  if (leading < 0 || leading > lu.nonzeroPivots()) return Dense<T>::Zero(a.rows(), a.rows());
  const Eigen::VectorX<T> pivots = lu.matrixLU().diagonal();
  Dense<T> triangles = lu.matrixLU();
  for (Index k = 0; k < lu.nonzeroPivots(); ++k) triangles.row(k).tail(a.rows() - k) /= pivots[k];
  Dense<T> left = lu.permutationP();
  triangles.template triangularView<Eigen::UnitLower>().solveInPlace(left);
  Dense<T> right = Dense<T>::Identity(a.rows(), a.rows());
  triangles.template triangularView<Eigen::UnitUpper>().solveInPlace(right);
  right = lu.permutationQ() * right;

  const auto sign = lu.permutationP().determinant() * lu.permutationQ().determinant();
  factor = factor * Scaled<T>(static_cast<double>(sign));
  for (const T pivot : pivots.head(leading)) factor = factor * Scaled<T>(pivot);
  for (Dense<T>& v : directions) v = left * v * right;
  return left.transpose() * DiagonalCofactors<T>(pivots, directions).sums() * right.transpose();
}

// Scales a direction as its matrix was, and moves its size into `factor`.
template <class T>
void rescale(Dense<T>& v, const Scaling& scaling, Scaled<T>& factor) {
  int top = std::numeric_limits<int>::min() / 2;
  for (Index j = 0; j < v.cols(); ++j) {
    for (Index i = 0; i < v.rows(); ++i) {
      const double size = magnitude(v(i, j));
      if (size != 0 && std::isfinite(size))
        top = std::max(top, std::ilogb(size) + scaling.at(i, j));
    }
  }
  v = Dense<T>::NullaryExpr(v.rows(), v.cols(), [&](Index i, Index j) {
    return shifted(v(i, j), scaling.at(i, j) - top);
  });
  factor = factor * Scaled<T>(1, top);
}

}  // namespace

template <class T>
Dense<T> cofactors_of(const LinearSystem<Dense<T>>& a, std::vector<Dense<T>> directions) {
  const Index n = a.balanced.rows();
  const auto is_zero = [](const Dense<T>& v) { return (v.array() == T(0)).all(); };
  if (std::any_of(directions.begin(), directions.end(), is_zero)) return Dense<T>::Zero(n, n);
  if (std::isnan(a.condition)) return Dense<T>::Constant(n, n, a.condition);
  Scaled<T> factor(1, -a.scaling.total());
  Dense<T> result;
  if (directions.empty() && !a.is_singular()) {
    factor = factor * a.lu->determinant();
    result = a.solve_balanced(Dense<T>::Identity(n, n), true).conjugate();
  } else {
    for (Dense<T>& v : directions) rescale(v, a.scaling, factor);
    result = at_any_rank(a.balanced, std::move(directions), factor);
  }
  return Dense<T>::NullaryExpr(n, n, [&](Index i, Index j) {
    return static_cast<T>(factor * Scaled<T>(result(i, j), a.scaling.at(i, j)));
  });
}

template Dense<double> cofactors_of(const LinearSystem<Dense<double>>&, std::vector<Dense<double>>);
template Dense<Complex> cofactors_of(const LinearSystem<Dense<Complex>>&,
                                     std::vector<Dense<Complex>>);

}  // namespace twingrad::detail::cpu
