// A `SparseTensor` is a shared pattern and a dense tensor with a value for each of its entries. The
// tape knows only the values, so whatever holds for dense derivatives holds here too, and the
// gradient for a sparse tensor has that tensor's pattern. composite/sparse.h has the ops.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <utility>
#include <vector>

#include "twingrad/autograd/tensor.h"
#include "twingrad/core/sparse_pattern.h"

namespace twingrad {

/// Both layouts run on the same kernels, and converting costs nothing. COO has any rank, and may
/// end in dense dims. CSR is a matrix or a batch of them, and has `crow_indices`.
enum class Layout { kCoo, kCsr };

class SparseTensor;
class Value;

namespace detail {
/// Unlike `with_values`, this checks nothing, and the result is the same variable as `values`.
SparseTensor make_sparse(SparsePattern pattern, Tensor values, Layout layout);
}  // namespace detail

class SparseTensor {
 public:
  /// Undefined, like `Tensor()`.
  SparseTensor() = default;

  bool defined() const { return pattern_.defined(); }
  const SparsePattern& pattern() const { return pattern_; }
  /// [nnz, dense dims...], in row-major order. This is the tensor's own storage and variable.
  const Tensor& values() const;
  Layout layout() const { return layout_; }

  /// The sparse dims, then the dense ones.
  Shape shape() const;
  std::int64_t dim() const { return sparse_dim() + dense_dim(); }
  std::int64_t sparse_dim() const;
  std::int64_t dense_dim() const { return values().dim() - 1; }
  std::int64_t size(std::int64_t dim) const;
  /// The stored entries, zeros among them.
  std::int64_t nnz() const { return pattern_.nnz(); }
  DType dtype() const { return values().dtype(); }
  Device device() const { return values().device(); }
  /// Moves the values. The pattern is shared, and follows them when a kernel needs it.
  SparseTensor to(Device device) const;

  // The tape, as for a `Tensor`.

  bool requires_grad() const { return values().requires_grad(); }
  bool is_leaf() const { return values().is_leaf(); }
  SparseTensor requires_grad_(bool required = true) const;
  SparseTensor detach() const;
  /// `gradient` is dense or sparse, of this shape, and counts only at this tensor's entries.
  void backward(const Value& gradient, const BackwardOptions& options = {}) const;
  SparseTensor grad() const;
  void zero_grad() const { values().zero_grad(); }

 private:
  friend SparseTensor detail::make_sparse(SparsePattern pattern, Tensor values, Layout layout);

  SparsePattern pattern_;
  Tensor values_;
  Layout layout_ = Layout::kCoo;
};

/// A dense or a sparse tensor. It converts to the one that it is, and refuses to be the other.
class Value {
 public:
  Value() = default;
  Value(Tensor dense) : dense_(std::move(dense)) {}
  Value(SparseTensor sparse) : sparse_(std::move(sparse)) {}

  bool defined() const { return dense_.defined() || is_sparse(); }
  bool is_sparse() const { return sparse_.defined(); }
  Tensor dense() const;
  SparseTensor sparse() const;
  operator Tensor() const { return dense(); }
  operator SparseTensor() const { return sparse(); }

  Shape shape() const { return is_sparse() ? sparse_.shape() : dense_.shape(); }
  /// What the tape knows of it: a dense tensor itself, or the values of a sparse one.
  const Tensor& stored() const { return is_sparse() ? sparse_.values() : dense_; }
  /// One of this kind and pattern, which stores `other`.
  Value storing(Tensor other) const;

 private:
  Tensor dense_;
  SparseTensor sparse_;
};

/// A parameter that takes one tensor, `{a, b}` or a vector, whether dense or sparse.
class ValueList : public std::vector<Value> {
 public:
  ValueList() = default;
  ValueList(const Tensor& tensor);
  ValueList(const SparseTensor& tensor);
  ValueList(const Value& value);
  ValueList(std::initializer_list<Value> values);
  ValueList(std::vector<Value> values);
  ValueList(const std::vector<Tensor>& all);
  ValueList(const std::vector<SparseTensor>& all);
};

/// Prints the layout, shape, indices and values, with the stream's precision.
std::ostream& operator<<(std::ostream& out, const SparseTensor& s);
std::ostream& operator<<(std::ostream& out, const Value& value);
std::string to_string(const SparseTensor& s);
/// "sparse_coo" or "sparse_csr".
std::string to_string(Layout layout);

namespace detail {

/// Refuses a value of the other kind.
template <class Kind>
std::vector<Kind> each_as(const std::vector<Value>& values) {
  std::vector<Kind> converted;
  converted.reserve(values.size());
  for (const Value& value : values) converted.push_back(value.operator Kind());
  return converted;
}

}  // namespace detail
}  // namespace twingrad
