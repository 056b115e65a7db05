// Ops on sparse tensors. Every result is coalesced: its entries are distinct and in row-major
// order, and a stored zero stays stored. Time and memory follow the stored entries, unless an
// operand or the result is dense. A sparse result has the layout of the first sparse operand.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

// Making and converting.

/// `indices` is [sparse dims, count] in any order, and `values` is [count, dense dims...].
/// Duplicates are summed.
SparseTensor sparse_coo(const Tensor& indices, const Tensor& values, const Shape& shape);
/// Row i has the entries from `crow_indices[i]` to before `crow_indices[i + 1]`, in any order, and
/// duplicates are summed. For a batch, each matrix has a line of pointers that starts at 0; columns
/// and values are 1-D, one matrix after another, or [batch, count].
SparseTensor sparse_csr(const Tensor& crow_indices, const Tensor& col_indices, const Tensor& values,
                        const Shape& shape);

struct PatternAndSlots {
  SparsePattern pattern;
  /// For each column of the indices, its entry in the pattern.
  Tensor slots;
};

/// `sparse_coo` in two steps, for many matrices on the same indices. Only the first step sorts:
///
///   auto [pattern, slots] = sparse_pattern(indices, {n, n});
///   SparseTensor stiffness = assemble(pattern, slots, element_values);
///
/// `shape` has only the sparse dims. The values bring any dense ones.
PatternAndSlots sparse_pattern(const Tensor& indices, const Shape& shape);
SparseTensor assemble(const SparsePattern& pattern, const Tensor& slots, const Tensor& values);

struct ToSparseOptions {
  /// How many leading dims are sparse; by default, all.
  std::optional<std::int64_t> sparse_dim{};
};

/// A dense tensor gives an entry wherever it is not zero, and gets gradients only there.
SparseTensor to_sparse_coo(const Tensor& x, const ToSparseOptions& options = {});
SparseTensor to_sparse_csr(const Tensor& x);
SparseTensor to_sparse_coo(const SparseTensor& s);
SparseTensor to_sparse_csr(const SparseTensor& s);
Tensor to_dense(const SparseTensor& s);
inline Tensor to_dense(const Tensor& x) { return x; }
/// For either kind, as from `load_mtx`.
SparseTensor to_sparse_coo(const Value& x);
SparseTensor to_sparse_csr(const Value& x);
Tensor to_dense(const Value& x);

inline Tensor values(const SparseTensor& s) { return s.values(); }
/// int64 of [sparse dims, nnz], for either layout.
Tensor indices(const SparseTensor& s);
/// Of a CSR tensor, as `sparse_csr` takes them; the columns are 1-D.
Tensor crow_indices(const SparseTensor& s);
Tensor col_indices(const SparseTensor& s);

/// The pattern of `s` with the storage of `values`, whose dims after the first become dense dims.
SparseTensor with_values(const SparseTensor& s, const Tensor& values);
/// What `x` holds at the entries of `s`. A dense `x` broadcasts.
SparseTensor sparse_mask(const Value& x, const SparseTensor& s);
SparseTensor cast(const SparseTensor& s, DType dtype);
inline SparseTensor detach(const SparseTensor& s) { return s.detach(); }
/// Of two sparse dims, or two dense ones.
SparseTensor transpose(const SparseTensor& s, std::int64_t dim0, std::int64_t dim1);
/// The shape must end in the dense dims, if there are any.
SparseTensor reshape(const SparseTensor& s, const Shape& shape);
SparseTensor slice(const SparseTensor& s, std::int64_t dim, std::int64_t start, std::int64_t end,
                   const SliceOptions& options = {});
SparseTensor index_select(const SparseTensor& s, std::int64_t dim, const Tensor& index);

// The dense op on the stored values. The result shares the pattern. `sin`, `sqrt` and the other
// elementary functions are beside their dense forms, in autograd/primitives/unary.h.

SparseTensor relu(const SparseTensor& s);
SparseTensor relu6(const SparseTensor& s);
SparseTensor leaky_relu(const SparseTensor& s, const LeakyReluOptions& options = {});
/// The exponent must be real and positive.
SparseTensor pow(const SparseTensor& s, const Scalar& exponent);

// These would fill in the unstored zeros. A compiler's error shows the line, and so the way out.

void exp(const SparseTensor&) = delete;         // Use to_dense, or values and with_values.
void log(const SparseTensor&) = delete;         // Use to_dense, or values and with_values.
void cos(const SparseTensor&) = delete;         // Use to_dense, or values and with_values.
void cosh(const SparseTensor&) = delete;        // Use to_dense, or values and with_values.
void reciprocal(const SparseTensor&) = delete;  // Use to_dense, or values and with_values.
void rsqrt(const SparseTensor&) = delete;       // Use to_dense, or values and with_values.
void sigmoid(const SparseTensor&) = delete;     // Use to_dense, or values and with_values.

// Arithmetic. Sparse operands have one shape. What is not in the result's pattern is zero, even
// where the dense op would give NaN.

/// On the union of the patterns.
SparseTensor add(const SparseTensor& a, const SparseTensor& b, const AddOptions& options = {});
SparseTensor sub(const SparseTensor& a, const SparseTensor& b, const AddOptions& options = {});
/// With a dense tensor of at least the sparse one's shape, the result is dense.
Tensor add(const SparseTensor& a, const Tensor& b, const AddOptions& options = {});
Tensor add(const Tensor& a, const SparseTensor& b, const AddOptions& options = {});
Tensor sub(const SparseTensor& a, const Tensor& b, const AddOptions& options = {});
Tensor sub(const Tensor& a, const SparseTensor& b, const AddOptions& options = {});
/// On the intersection of the patterns.
SparseTensor mul(const SparseTensor& a, const SparseTensor& b);
/// On the sparse operand's pattern. The other is a number, or broadcasts to its shape.
SparseTensor mul(const SparseTensor& a, const Operand& b);
SparseTensor mul(const Operand& a, const SparseTensor& b);
SparseTensor div(const SparseTensor& a, const Operand& b);
/// On the one pattern that both must have.
SparseTensor div(const SparseTensor& a, const SparseTensor& b);

inline SparseTensor operator+(const SparseTensor& a, const SparseTensor& b) { return add(a, b); }
inline SparseTensor operator-(const SparseTensor& a, const SparseTensor& b) { return sub(a, b); }
inline Tensor operator+(const SparseTensor& a, const Tensor& b) { return add(a, b); }
inline Tensor operator+(const Tensor& a, const SparseTensor& b) { return add(a, b); }
inline Tensor operator-(const SparseTensor& a, const Tensor& b) { return sub(a, b); }
inline Tensor operator-(const Tensor& a, const SparseTensor& b) { return sub(a, b); }
inline SparseTensor operator*(const SparseTensor& a, const SparseTensor& b) { return mul(a, b); }
inline SparseTensor operator*(const SparseTensor& a, const Operand& b) { return mul(a, b); }
inline SparseTensor operator*(const Operand& a, const SparseTensor& b) { return mul(a, b); }
inline SparseTensor operator/(const SparseTensor& a, const Operand& b) { return div(a, b); }
inline SparseTensor operator/(const SparseTensor& a, const SparseTensor& b) { return div(a, b); }

// Along dims, which may be sparse or dense.

/// The result is dense.
Tensor sum(const SparseTensor& s, const Dims& dims = {}, const ReduceOptions& options = {});
/// An unstored entry counts as -inf, and stays unstored.
SparseTensor softmax(const SparseTensor& s, std::int64_t dim);
SparseTensor log_softmax(const SparseTensor& s, std::int64_t dim);

// Products. A sparse operand is a matrix or a batch of them, with no dense dims. As in the dense
// ops, batches broadcast, a dense operand may be a vector, and the dtypes must be the same.

Tensor matmul(const SparseTensor& a, const Tensor& b);
Tensor matmul(const Tensor& a, const SparseTensor& b);
/// Of two matrices. The result has an entry wherever two stored entries meet.
SparseTensor matmul(const SparseTensor& a, const SparseTensor& b);
/// `matmul(a, b)` at the entries of `s` alone.
SparseTensor masked_matmul(const Tensor& a, const Tensor& b, const SparseTensor& s);
/// As the dense `solve`, by a sparse decomposition in float64, which derivatives of every order use
/// again: Cholesky's if the matrix is symmetric and positive definite, and otherwise LU.
Tensor solve(const SparseTensor& a, const Tensor& b);

}  // namespace twingrad
