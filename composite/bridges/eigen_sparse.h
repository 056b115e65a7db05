// Copies between Eigen's sparse matrices and sparse tensors. Including this needs Eigen's headers;
// `twingrad.h` does not.
#pragma once

#include <Eigen/SparseCore>
#include <algorithm>
#include <cstdint>
#include <limits>
#include <vector>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/error.h"

namespace twingrad {

/// Any sparse matrix, map or expression, in either order and compressed or not: CSR if it is
/// row-major, and COO otherwise. Stored zeros stay stored.
template <class Derived>
SparseTensor from_eigen(const Eigen::SparseMatrixBase<Derived>& sparse) {
  using T = typename Derived::Scalar;
  using Plain =
      Eigen::SparseMatrix<T, Derived::IsRowMajor ? Eigen::RowMajor : Eigen::ColMajor, std::int64_t>;
  const Plain matrix = sparse.derived();
  const std::int64_t count = matrix.nonZeros();
  std::vector<std::int64_t> at(2 * count);
  std::vector<T> stored;
  for (Eigen::Index line = 0; line < matrix.outerSize(); ++line) {
    for (typename Plain::InnerIterator entry(matrix, line); entry; ++entry) {
      at[stored.size()] = entry.row();
      at[stored.size() + count] = entry.col();
      stored.push_back(entry.value());
    }
  }
  const SparseTensor s =
      sparse_coo(tensor(at, {2, count}), tensor(stored), {matrix.rows(), matrix.cols()});
  return Derived::IsRowMajor ? to_sparse_csr(s) : s;
}

/// A matrix with no dense dims, with its values converted to T.
template <class T, int Order = Eigen::ColMajor, class Index = int>
Eigen::SparseMatrix<T, Order, Index> to_eigen(const SparseTensor& s) {
  if (s.dim() != 2 || s.dense_dim() != 0) {
    throw Error(
        ErrorCode::kShape,
        "to_eigen: expected a sparse matrix with no dense dims, got shape " + to_string(s.shape()));
  }
  if (std::max({s.size(0), s.size(1), s.nnz()}) > std::numeric_limits<Index>::max()) {
    throw Error(ErrorCode::kOverflow, "to_eigen: the matrix of shape " + to_string(s.shape()) +
                                          " needs a wider index type, such as std::int64_t");
  }
  const std::vector<Index> at = indices(s).to_vector<Index>();
  const std::vector<T> stored = s.values().to_vector<T>();
  std::vector<Eigen::Triplet<T, Index>> entries;
  entries.reserve(stored.size());
  for (std::size_t i = 0; i < stored.size(); ++i)
    entries.emplace_back(at[i], at[i + stored.size()], stored[i]);
  Eigen::SparseMatrix<T, Order, Index> matrix(s.size(0), s.size(1));
  matrix.setFromTriplets(entries.begin(), entries.end());
  return matrix;
}

}  // namespace twingrad
