// Sparse linear systems, through Eigen's supernodal LU and always in float64.
#include <Eigen/SparseCore>
#include <Eigen/SparseLU>
#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;
using Matrix = Eigen::SparseMatrix<double, Eigen::ColMajor, int64_t>;
using Lu = Eigen::SparseLU<Matrix, Eigen::COLAMDOrdering<int64_t>>;
using RowMajor = Eigen::Matrix<double, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;

// A column that cannot be given a nonzero pivot in a row of its own, or -1. Elimination would leave
// only noise there, which nothing can tell from a pivot; and Eigen does not return from a matrix
// with too few entries. Each column in turn takes a row, by a breadth-first search for a chain of
// columns that can move over.
int64_t unmatched_column(const Matrix& a) {
  constexpr int64_t kNone = -1;
  const int64_t size = a.cols();
  std::vector<int64_t> owner(size, kNone);
  std::vector<int64_t> row_of(size, kNone);
  for (int64_t k = 0; k < size; ++k) {
    if (a.coeff(k, k) != 0) owner[k] = row_of[k] = k;
  }
  std::vector<int64_t> wanted_by(size);
  std::vector<int64_t> seen_from(size, kNone);
  for (int64_t start = 0; start < size; ++start) {
    if (row_of[start] != kNone) continue;
    int64_t row = kNone;
    std::vector<int64_t> columns{start};
    for (std::size_t next = 0; row == kNone; ++next) {
      if (next == columns.size()) return start;
      for (Matrix::InnerIterator entry(a, columns[next]); entry && row == kNone; ++entry) {
        if (entry.value() == 0 || std::exchange(seen_from[entry.row()], start) == start) continue;
        wanted_by[entry.row()] = columns[next];
        if (columns.emplace_back(owner[entry.row()]) == kNone) row = entry.row();
      }
    }
    while (row != kNone) {
      owner[row] = wanted_by[row];
      row = std::exchange(row_of[wanted_by[row]], row);
    }
  }
  return kNone;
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
  // The errors of earlier pivots add up too, but among many rows they mostly cancel.
  const auto size = static_cast<double>(lu.rows());
  const double roundings = std::min(size, 8 * std::sqrt(size));
  const auto rounding_of_terms = [&](const auto& multiplier) {
    double terms = 0;
    for (InSupernode u(supernodes, k); u; ++u) {
      if (u.index() < k) terms += multiplier(u.index()) * std::abs(u.value());
    }
    for (InUpper u(upper, k); u; ++u) terms += multiplier(u.index()) * std::abs(u.value());
    return terms * roundings * epsilon(kFloat64);
  };
  // No multiplier exceeds 1, so few pivots need the search for the true ones.
  const double pivot = size_at_row_k(k);
  return pivot <= rounding_of_terms([](Eigen::Index /*column*/) { return 1.0; }) &&
         pivot <= rounding_of_terms(size_at_row_k);
}

// Null for a matrix that is not finite, whose solutions are NaN.
std::unique_ptr<Lu> factorized(const Matrix& a, const std::string& name) {
  if (!a.coeffs().allFinite()) return nullptr;
  if (const int64_t column = unmatched_column(a); column >= 0) {
    fail(ErrorCode::kSingular, name, " is singular: it has too few nonzero entries to give column ",
         column, " a pivot");
  }
  auto lu = std::make_unique<Lu>(a);
  if (lu->lastErrorMessage().starts_with("UNABLE TO")) {
    fail(ErrorCode::kOutOfMemory, "there is no memory for the factors of ", name);
  }
  bool singular = lu->info() != Eigen::Success;
  for (int64_t k = 0; k < a.cols() && !singular; ++k) singular = is_zero_pivot(*lu, k);
  if (singular) fail(ErrorCode::kSingular, name, " is singular: a pivot is zero, to rounding");
  return lu;
}

// Of each matrix of a batch.
class Factors {
 public:
  Factors(const MatrixPattern& pattern, Array values)
      : values_(std::move(values)), size_(pattern.pattern.shape().back()) {
    const Shape batch =
        sizes_at(pattern.pattern.shape(), first_dims(rank(pattern.pattern.shape()) - 2));
    const int64_t* const rows = indices_in(pattern.rows());
    const int64_t* const columns = indices_in(pattern.columns());
    for (int64_t first = 0, i = 0; first < pattern.row_count(); first += size_) {
      std::vector<Eigen::Triplet<double, int64_t>> entries;
      for (; i < values_.numel() && rows[i] < first + size_; ++i) {
        entries.emplace_back(rows[i] - first, columns[i] - first, values_.data<double>()[i]);
      }
      Matrix a(size_, size_);
      a.setFromTriplets(entries.begin(), entries.end());
      blocks_.push_back(factorized(
          a, batch.empty() ? "the matrix" : text("matrix ", unravel(first / size_, batch))));
    }
  }

  bool belong_to(const Array& values) const {
    return std::memcmp(values.bytes(), values_.bytes(), values.numel() * sizeof(double)) == 0;
  }

  void solve_in_place(Eigen::Map<RowMajor>& all, bool transposed) const {
    for (std::size_t k = 0; k < blocks_.size(); ++k) {
      auto rows = all.middleRows(static_cast<int64_t>(k) * size_, size_);
      const Eigen::MatrixXd b = rows;
      if (Lu* const lu = blocks_[k].get()) {
        rows =
            transposed ? Eigen::MatrixXd(lu->transpose().solve(b)) : Eigen::MatrixXd(lu->solve(b));
      } else {
        rows.setConstant(std::numeric_limits<double>::quiet_NaN());
      }
    }
  }

 private:
  Array values_;
  int64_t size_;
  std::vector<std::unique_ptr<Lu>> blocks_;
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
  const auto factors = factors_for(attrs.payload.as<SparseSystem>(), copy_of(in[0], kFloat64));
  if (shape[1] == 0) return;
  const Array wide = copy_of(in[1], kFloat64);
  Eigen::Map<RowMajor> b(wide.data<double>(), shape[0], shape[1]);
  factors->solve_in_place(b, attrs.reverse);
  copy(wide, out[0]);
}

}  // namespace

void add_sparse_solve_kernels(KernelTable& table) {
  table.add("sparse_solve", sparse_solve_kernel);
}

}  // namespace twingrad::detail::cpu
