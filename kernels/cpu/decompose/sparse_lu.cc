// By Eigen's supernodal LU.
#include <Eigen/SparseLU>
#include <utility>
#include <vector>

#include "twingrad/core/fail.h"
#include "twingrad/kernels/cpu/decompose/lu.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// Whether each column can be given a nonzero pivot in a row of its own. Eigen does not return from
// a matrix with too few entries. Each column in turn takes a row, by a breadth-first search for a
// chain of columns that can move over.
bool has_pivots(const SparseMatrix& a) {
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
      if (next == columns.size()) return false;
      for (SparseMatrix::InnerIterator entry(a, columns[next]); entry && row == kNone; ++entry) {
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
  return true;
}

struct SupernodalLu final : Lu {
  explicit SupernodalLu(const SparseMatrix& a) : lu(a) {}

  DenseMatrix solve(const DenseMatrix& b, bool transposed) const override {
    return transposed ? DenseMatrix(lu.transpose().solve(b)) : DenseMatrix(lu.solve(b));
  }

  // Eigen's `transpose` changes nothing, but is not const.
  mutable Eigen::SparseLU<EigenSparse, Eigen::COLAMDOrdering<int64_t>> lu;
};

}  // namespace

std::unique_ptr<Lu> lu_of(const SparseMatrix& a) {
  if (!a.coeffs().allFinite() || !has_pivots(a)) return nullptr;
  auto factors = std::make_unique<SupernodalLu>(a);
  if (factors->lu.lastErrorMessage().starts_with("UNABLE TO"))
    fail(ErrorCode::kOutOfMemory, "there is no memory for the matrix's factors");
  return factors->lu.info() == Eigen::Success ? std::move(factors) : nullptr;
}

}  // namespace twingrad::detail::cpu
