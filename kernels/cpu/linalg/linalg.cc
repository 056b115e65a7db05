// Batched decompositions, through Eigen and always in float64.
#include <Eigen/Cholesky>
#include <Eigen/LU>
#include <cmath>
#include <tuple>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using DenseMatrix = Eigen::MatrixXd;
using Lu = Eigen::PartialPivLU<DenseMatrix>;

// A float64 stand-in for an array whose last `dims` dims are one matrix or one number.
class Batch {
 public:
  static Batch reading(const Array& array) { return {copy_of(array, kFloat64), 2}; }
  static Batch writing(const Array& array, std::int64_t dims) {
    return {Array::empty(array.shape(), kFloat64), dims};
  }

  std::int64_t count() const { return extent(array_.shape(), 0, array_.rank() - dims_); }
  const Array& array() const { return array_; }
  double& number(std::int64_t i) const { return array_.data<double>()[i]; }

  auto matrix(std::int64_t i) const {
    using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
    const std::int64_t rows = array_.shape()[array_.rank() - 2];
    const std::int64_t columns = array_.shape().back();
    return Eigen::Map<RowMajor>(array_.data<double>() + i * rows * columns, rows, columns);
  }

  /// "the matrix", with its position if there are several.
  std::string name(std::int64_t i) const {
    Shape outer = array_.shape();
    outer.resize(outer.size() - dims_);
    return outer.empty() ? "the matrix" : text("matrix ", unravel(i, outer));
  }

 private:
  Batch(Array array, std::int64_t dims) : array_(std::move(array)), dims_(dims) {}

  Array array_;
  std::int64_t dims_;
};

// The size of the terms that elimination subtracted to get pivot k.
double cancelled(const DenseMatrix& lu, Eigen::Index k) {
  return lu.row(k).head(k).cwiseAbs().dot(lu.col(k).head(k).cwiseAbs());
}

// How much of them is left. Unlike a condition number, this does not mind rows or columns of very
// different scale.
double remaining_share(const DenseMatrix& lu, Eigen::Index k) {
  if (lu(k, k) == 0) return 0;
  const double terms = cancelled(lu, k);
  return std::isfinite(terms) && std::abs(lu(k, k)) < terms ? std::abs(lu(k, k)) / terms : 1;
}

bool is_zero_pivot(const DenseMatrix& lu, Eigen::Index k) {
  return remaining_share(lu, k) <= static_cast<double>(lu.rows()) * epsilon(kFloat64);
}

// The pivot that lost the most digits, if it lost two or more.
Eigen::Index weakest_pivot(const DenseMatrix& lu) {
  Eigen::Index weakest = -1;
  double least = 1e-2;
  for (Eigen::Index k = 0; k < lu.rows(); ++k) {
    if (remaining_share(lu, k) < least)
      std::tie(least, weakest) = std::pair(remaining_share(lu, k), k);
  }
  return weakest;
}

void solve_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  if (in[0].numel() == 0) return;
  const Batch a = Batch::reading(in[0]);
  const Batch b = Batch::reading(in[1]);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const Lu lu(DenseMatrix(a.matrix(i)));
    for (Eigen::Index k = 0; k < lu.rows(); ++k) {
      if (!is_zero_pivot(lu.matrixLU(), k)) continue;
      fail(ErrorCode::kSingular, a.name(i), " is singular: pivot ", k, " is zero, to rounding");
    }
    if (out[0].numel() > 0) b.matrix(i) = DenseMatrix(lu.solve(DenseMatrix(b.matrix(i))));
  }
  copy(b.array(), out[0]);
}

void cholesky_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  if (in[0].numel() == 0) return;
  const Batch a = Batch::reading(in[0]);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const DenseMatrix half = a.matrix(i) / 2;
    // Rounding and finite differences leave a matrix nearly symmetric; one stored triangle does
    // not.
    const Eigen::VectorXd scales = half.diagonal().cwiseAbs().cwiseSqrt();
    if (((half - half.transpose()).array().abs() > 0.02 * (scales * scales.transpose()).array())
            .any()) {
      fail(ErrorCode::kInvalidArgument, a.name(i), " is not symmetric; both triangles are read");
    }
    const Eigen::LLT<DenseMatrix> factors(DenseMatrix(half + half.transpose()));
    if (factors.info() != Eigen::Success) {
      fail(ErrorCode::kSingular, a.name(i), " is not positive definite");
    }
    a.matrix(i) = DenseMatrix(factors.matrixL());
  }
  copy(a.array(), out[0]);
}

// The product of the pivots as fraction × 2^exponent, so that no partial product leaves the range.
struct Determinant {
  explicit Determinant(const DenseMatrix& a) {
    if (a.size() == 0) return;
    const Lu lu(a);
    fraction = static_cast<double>(lu.permutationP().determinant());
    for (const double pivot : lu.matrixLU().diagonal()) {
      int from_pivot = 0;
      int from_product = 0;
      fraction = std::frexp(fraction * std::frexp(pivot, &from_pivot), &from_product);
      exponent += from_pivot + from_product;
    }
  }

  double fraction = 1;
  int exponent = 0;
};

void det_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Batch a = Batch::reading(in[0]);
  const Batch det = Batch::writing(out[0], 0);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const Determinant d(a.matrix(i));
    det.number(i) = std::ldexp(d.fraction, d.exponent);
  }
  copy(det.array(), out[0]);
}

void slogdet_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Batch a = Batch::reading(in[0]);
  const Batch sign = Batch::writing(out[0], 0);
  const Batch log_size = Batch::writing(out[1], 0);
  for (std::int64_t i = 0; i < a.count(); ++i) {
    const Determinant d(a.matrix(i));
    const double size = std::abs(d.fraction);
    sign.number(i) = size > 0 ? std::copysign(1.0, d.fraction) : size;
    log_size.number(i) = std::log(2 * size) + (d.exponent - 1) * std::log(2.0);
  }
  copy(sign.array(), out[0]);
  copy(log_size.array(), out[1]);
}

// For P A = L U, gives S = Pᵀ L D, where the diagonal D is nonzero just at the zero pivots and the
// weakest one, and the number of those. A + t S = Pᵀ L (U + t D) is then regular for t away from 0.
void singular_shift_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Batch a = Batch::reading(in[0]);
  const Batch count = Batch::writing(out[1], 0);
  clear(count.array());
  for (std::int64_t i = 0; i < a.count() && in[0].numel() > 0; ++i) {
    const DenseMatrix matrix = a.matrix(i);
    const Lu lu(matrix);
    const Eigen::Index weakest = weakest_pivot(lu.matrixLU());
    DenseMatrix shift = lu.matrixLU().triangularView<Eigen::UnitLower>();
    for (Eigen::Index k = 0; k < lu.rows(); ++k) {
      double scale = 0;
      if (k == weakest || is_zero_pivot(lu.matrixLU(), k)) {
        ++count.number(i);
        scale = is_zero_pivot(lu.matrixLU(), k) ? matrix.col(k).lpNorm<Eigen::Infinity>()
                                                : cancelled(lu.matrixLU(), k);
        if (scale == 0) scale = matrix.isZero(0) ? 1 : matrix.lpNorm<Eigen::Infinity>();
      }
      shift.col(k) *= scale;
    }
    a.matrix(i) = DenseMatrix(lu.permutationP().transpose() * shift);
  }
  copy(a.array(), out[0]);
  copy(count.array(), out[1]);
}

}  // namespace

void add_linalg_kernels(KernelTable& table) {
  table.add("solve", solve_kernel);
  table.add("cholesky", cholesky_kernel);
  table.add("det", det_kernel);
  table.add("slogdet", slogdet_kernel);
  table.add("singular_shift", singular_shift_kernel);
}

}  // namespace twingrad::detail::cpu
