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
class DiagonalCofactors {
 public:
  DiagonalCofactors(const Eigen::VectorXd& pivots, const std::vector<DenseMatrix>& directions)
      : pivots_(pivots),
        directions_(directions),
        sums_(DenseMatrix::Zero(pivots.size(), pivots.size())) {
    choose_rows();
  }

  const DenseMatrix& sums() const { return sums_; }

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
  double share_of_pivots() const {
    double share = 1;
    Index later = leading();
    for (const Index row : rows_) {
      if (row >= leading()) continue;
      while (is_chosen(later)) ++later;
      share *= pivots_[later++] / pivots_[row];
    }
    return share;
  }

  // Goes through the permutations of the chosen rows by swaps, each of which changes the sign.
  void choose_columns(std::size_t k, double term) {
    if (term == 0) return;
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

  const Eigen::VectorXd& pivots_;
  const std::vector<DenseMatrix>& directions_;
  std::vector<Index> rows_;
  std::vector<Index> columns_;
  DenseMatrix sums_;
};

// The cofactors of a balanced matrix are `factor` times the result.
DenseMatrix at_any_rank(const DenseMatrix& a, std::vector<DenseMatrix> directions,
                        Scaled<double>& factor) {
  const Index leading = a.rows() - std::ssize(directions) - 1;
  const Eigen::FullPivLU<DenseMatrix> lu(a);
  if (leading < 0 || leading > lu.nonzeroPivots()) return DenseMatrix::Zero(a.rows(), a.rows());
  const Eigen::VectorXd pivots = lu.matrixLU().diagonal();
  DenseMatrix triangles = lu.matrixLU();
  for (Index k = 0; k < lu.nonzeroPivots(); ++k) triangles.row(k).tail(a.rows() - k) /= pivots[k];
  DenseMatrix left = lu.permutationP();
  triangles.triangularView<Eigen::UnitLower>().solveInPlace(left);
  DenseMatrix right = DenseMatrix::Identity(a.rows(), a.rows());
  triangles.triangularView<Eigen::UnitUpper>().solveInPlace(right);
  right = lu.permutationQ() * right;

  const auto sign = lu.permutationP().determinant() * lu.permutationQ().determinant();
  factor = factor * Scaled<double>(static_cast<double>(sign));
  for (const double pivot : pivots.head(leading)) factor = factor * Scaled<double>(pivot);
  for (DenseMatrix& v : directions) v = left * v * right;
  return left.transpose() * DiagonalCofactors(pivots, directions).sums() * right.transpose();
}

// Scales a direction as its matrix was, and moves its size into `factor`.
void rescale(DenseMatrix& v, const Scaling& scaling, Scaled<double>& factor) {
  int top = std::numeric_limits<int>::min() / 2;
  for (Index j = 0; j < v.cols(); ++j) {
    for (Index i = 0; i < v.rows(); ++i) {
      if (v(i, j) != 0 && std::isfinite(v(i, j)))
        top = std::max(top, std::ilogb(v(i, j)) + scaling.at(i, j));
    }
  }
  v = DenseMatrix::NullaryExpr(v.rows(), v.cols(), [&](Index i, Index j) {
    return std::ldexp(v(i, j), scaling.at(i, j) - top);
  });
  factor = factor * Scaled<double>(1, top);
}

}  // namespace

DenseMatrix cofactors_of(const LinearSystem<DenseMatrix>& a, std::vector<DenseMatrix> directions) {
  const Index n = a.balanced.rows();
  const auto is_zero = [](const DenseMatrix& v) { return (v.array() == 0).all(); };
  if (std::any_of(directions.begin(), directions.end(), is_zero)) return DenseMatrix::Zero(n, n);
  if (std::isnan(a.condition)) return DenseMatrix::Constant(n, n, a.condition);
  Scaled<double> factor(1, -a.scaling.total());
  DenseMatrix result;
  if (directions.empty() && !a.is_singular()) {
    factor = factor * a.lu->determinant();
    result = a.solve_balanced(DenseMatrix::Identity(n, n), true);
  } else {
    for (DenseMatrix& v : directions) rescale(v, a.scaling, factor);
    result = at_any_rank(a.balanced, std::move(directions), factor);
  }
  return DenseMatrix::NullaryExpr(n, n, [&](Index i, Index j) {
    return static_cast<double>(factor * Scaled<double>(result(i, j), a.scaling.at(i, j)));
  });
}

}  // namespace twingrad::detail::cpu
