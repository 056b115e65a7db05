// By Eigen's supernodal LU, and its simplicial Cholesky in the form L D Lᴴ, which takes no roots.
#include <Eigen/SparseCholesky>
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
template <class T>
bool has_pivots(const Sparse<T>& a) {
  constexpr int64_t kNone = -1;
  const int64_t size = a.cols();
  std::vector<int64_t> owner(size, kNone);
  std::vector<int64_t> row_of(size, kNone);
  for (int64_t k = 0; k < size; ++k) {
    if (a.coeff(k, k) != T(0)) owner[k] = row_of[k] = k;
  }
  std::vector<int64_t> wanted_by(size);
  std::vector<int64_t> seen_from(size, kNone);
  for (int64_t start = 0; start < size; ++start) {
    if (row_of[start] != kNone) continue;
    int64_t row = kNone;
    std::vector<int64_t> columns{start};
    for (std::size_t next = 0; row == kNone; ++next) {
      if (next == columns.size()) return false;
      for (typename Sparse<T>::InnerIterator entry(a, columns[next]); entry && row == kNone;
           ++entry) {
        if (entry.value() == T(0) || std::exchange(seen_from[entry.row()], start) == start)
          continue;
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

template <class T>
struct SupernodalLu final : Lu<T> {
  explicit SupernodalLu(const Sparse<T>& a) : lu(a) {}

  Dense<T> solve(const Dense<T>& b, bool adjoint) const override {
    return adjoint ? Dense<T>(lu.adjoint().solve(b)) : Dense<T>(lu.solve(b));
  }

  // Eigen's `adjoint` changes nothing, but is not const.
  mutable Eigen::SparseLU<EigenSparse<T>, Eigen::COLAMDOrdering<int64_t>> lu;
};

template <class T>
struct SimplicialCholesky final : Lu<T> {
  explicit SimplicialCholesky(const Sparse<T>& a) : ldlt(a) {}

  Dense<T> solve(const Dense<T>& b, bool /*adjoint*/) const override { return ldlt.solve(b); }

  Eigen::SimplicialLDLT<EigenSparse<T>> ldlt;
};

}  // namespace

template <class T>
std::unique_ptr<Lu<T>> lu_of(const Sparse<T>& a) {
  if (!a.coeffs().allFinite() || !has_pivots(a)) return nullptr;
  auto factors = std::make_unique<SupernodalLu<T>>(a);
  if (factors->lu.lastErrorMessage().starts_with("UNABLE TO"))
    fail(ErrorCode::kOutOfMemory, "there is no memory for the matrix's factors");
  return factors->lu.info() == Eigen::Success ? std::move(factors) : nullptr;
}

template <class T>
std::unique_ptr<Lu<T>> cholesky_of(const Sparse<T>& a) {
  constexpr double kRounding = 0x1p-47;
  for (Eigen::Index j = 0; j < a.cols(); ++j) {
    for (typename Sparse<T>::InnerIterator entry(a, j); entry; ++entry) {
      const T mirrored = Eigen::numext::conj(a.coeff(j, entry.row()));
      if (!(magnitude(entry.value() - mirrored) < kRounding)) return nullptr;
    }
  }
  auto factors = std::make_unique<SimplicialCholesky<T>>(a);
  const bool is_definite =
      factors->ldlt.info() == Eigen::Success && (factors->ldlt.vectorD().real().array() > 0).all();
  return is_definite ? std::move(factors) : nullptr;
}

template std::unique_ptr<Lu<double>> lu_of(const Sparse<double>&);
template std::unique_ptr<Lu<Complex>> lu_of(const Sparse<Complex>&);
template std::unique_ptr<Lu<double>> cholesky_of(const Sparse<double>&);
template std::unique_ptr<Lu<Complex>> cholesky_of(const Sparse<Complex>&);

}  // namespace twingrad::detail::cpu
