// Sparse linear systems, through Eigen's supernodal LU and always in float64.
#include <Eigen/SparseCore>
#include <Eigen/SparseLU>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <mutex>
#include <vector>

#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/cpu/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;
using Matrix = Eigen::SparseMatrix<double, Eigen::ColMajor, int64_t>;
using Lu = Eigen::SparseLU<Matrix, Eigen::COLAMDOrdering<int64_t>>;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// Eigen does not return from a matrix with too few entries, so it never sees one.
void require_occupied(const char* line, const MatrixPattern& matrix) {
  const Grouping& lines = matrix.entries().grouped_by(matrix.row_dims);
  if (lines.count() == matrix.row_count()) return;
  const int64_t* const rows = indices_in(matrix.rows());
  int64_t empty = 0;
  while (empty < lines.count() && rows[lines.entry(lines.begin(empty))] == empty) ++empty;
  const Shape at = unravel(empty, sizes_at(matrix.pattern.shape(), matrix.row_dims));
  fail(ErrorCode::kSingular, "the matrix is singular: ", line, " ",
       rank(at) == 1 ? text(at[0]) : text(at), " has no entry");
}

// As in the dense solve: whether pivot k is no more than the rounding of the terms that elimination
// subtracted to get it. The supernodes hold L, the diagonal, and the part of U beside it.
bool is_zero_pivot(const Lu& lu, Eigen::Index k) {
  const auto& supernodes = lu.matrixU().m_mapL;
  const auto& upper = lu.matrixU().m_mapU;
  using InSupernode = Lu::SCMatrix::InnerIterator;
  using InUpper = std::remove_cvref_t<decltype(upper)>::InnerIterator;
  const auto size_at_row_k = [&](Eigen::Index column) {
    InSupernode entry(supernodes, column);
    while (entry && entry.index() != k) ++entry;
    return entry ? std::abs(entry.value()) : 0;
  };
  const auto rounding_of_terms = [&](const auto& multiplier) {
    double terms = 0;
    for (InSupernode u(supernodes, k); u; ++u) {
      if (u.index() < k) terms += multiplier(u.index()) * std::abs(u.value());
    }
    for (InUpper u(upper, k); u; ++u) terms += multiplier(u.index()) * std::abs(u.value());
    return terms * static_cast<double>(lu.rows()) * epsilon(kFloat64);
  };
  // No multiplier exceeds 1, so few pivots need the search for the true ones.
  const double pivot = size_at_row_k(k);
  return pivot <= rounding_of_terms([](Eigen::Index /*column*/) { return 1.0; }) &&
         pivot <= rounding_of_terms(size_at_row_k);
}

class Factors {
 public:
  Factors(const MatrixPattern& pattern, Array values) : values_(std::move(values)) {
    require_occupied("row", pattern);
    require_occupied("column", pattern.transposed());
    const double* const first = values_.data<double>();
    finite_ =
        std::all_of(first, first + values_.numel(), [](double v) { return std::isfinite(v); });
    if (!finite_) return;

    const Grouping& rows = pattern.entries().grouped_by(pattern.row_dims);
    const int64_t size = rows.count();
    std::vector<int64_t> pointers{0};
    for (int64_t row = 0; row < size; ++row) pointers.push_back(rows.end(row));
    const Eigen::Map<const Eigen::SparseMatrix<double, Eigen::RowMajor, int64_t>> by_rows(
        size, size, values_.numel(), pointers.data(), indices_in(pattern.columns()), first);
    lu_.compute(Matrix(by_rows));
    if (lu_.lastErrorMessage().starts_with("UNABLE TO")) {
      fail(ErrorCode::kOutOfMemory, "there is no memory for the factors of the matrix");
    }
    bool singular = lu_.info() != Eigen::Success;
    for (int64_t k = 0; k < size && !singular; ++k) singular = is_zero_pivot(lu_, k);
    if (singular)
      fail(ErrorCode::kSingular, "the matrix is singular: a pivot is zero, to rounding");
  }

  bool belong_to(const Array& values) const {
    return std::memcmp(values.bytes(), values_.bytes(), values.numel() * sizeof(double)) == 0;
  }

  Eigen::MatrixXd solve(const Eigen::MatrixXd& b, bool transposed) const {
    if (!finite_) {
      return Eigen::MatrixXd::Constant(b.rows(), b.cols(),
                                       std::numeric_limits<double>::quiet_NaN());
    }
    return transposed ? Eigen::MatrixXd(lu_.transpose().solve(b)) : Eigen::MatrixXd(lu_.solve(b));
  }

 private:
  Array values_;
  bool finite_ = true;
  mutable Lu lu_;  // Its `transpose` changes nothing, but is not const.
};

// The values are compared because an op may run again on other inputs, as in the verifier.
std::shared_ptr<const Factors> factors_for(const SparseSystem& system, const Array& values) {
  const std::lock_guard lock(system.mutex);
  auto factors = std::static_pointer_cast<const Factors>(system.factors);
  if (factors == nullptr || !factors->belong_to(values)) {
    system.factors = factors = std::make_shared<Factors>(system.matrix, values);
  }
  return factors;
}

// (values, b)
void sparse_solve_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const Shape& shape = in[1].shape();
  if (shape[0] == 0) return;
  const auto factors = factors_for(attrs.object_as<SparseSystem>(), copy_of(in[0], kFloat64));
  if (shape[1] == 0) return;
  const Array wide = copy_of(in[1], kFloat64);
  Eigen::Map<RowMajor> b(wide.data<double>(), shape[0], shape[1]);
  b = factors->solve(b, attrs.reverse);
  copy(wide, out[0]);
}

}  // namespace

void add_sparse_solve_kernels(KernelTable& table) {
  table.add("sparse_solve", sparse_solve_kernel);
}

}  // namespace twingrad::detail::cpu
