#include "twingrad/autograd/sparse_tensor.h"

#include <algorithm>
#include <ostream>

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/print.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/pattern.h"

namespace twingrad {

using namespace detail;

namespace {

std::string printed(const SparseTensor& s, int digits) {
  if (!s.defined()) return "sparse_coo(undefined)";
  constexpr int kIndent = 10;
  return text(s.layout(), "(shape ", s.shape(), ", nnz ", s.nnz(), ", ", s.dtype(),
              s.device().is_cpu() ? "" : text(", ", s.device()),
              s.requires_grad() ? ", requires_grad" : "", ",\n  indices ",
              elements_text(Pattern::of(s.pattern()).array(), digits, kIndent), ",\n  values  ",
              elements_text(array_of(s.values()), digits, kIndent), ")");
}

}  // namespace

SparseTensor detail::make_sparse(SparsePattern pattern, Tensor values, Layout layout) {
  SparseTensor s;
  s.pattern_ = std::move(pattern);
  s.values_ = std::move(values);
  s.layout_ = layout;
  return s;
}

const Tensor& SparseTensor::values() const {
  if (!defined()) fail_undefined();
  return values_;
}

Shape SparseTensor::shape() const {
  Shape sizes = pattern_.shape();
  sizes.append(values_.shape().begin() + 1, values_.shape().end());
  return sizes;
}

std::int64_t SparseTensor::sparse_dim() const { return rank(pattern_.shape()); }

std::int64_t SparseTensor::size(std::int64_t dim) const {
  const CallScope scope("size");
  const Shape sizes = shape();
  if (sizes.empty()) fail(ErrorCode::kIndex, "a 0-d tensor has no dim ", dim);
  return sizes[wrap_dim(dim, rank(sizes))];
}

SparseTensor SparseTensor::to(Device device) const { return holding(*this, values().to(device)); }

SparseTensor SparseTensor::requires_grad_(bool required) const {
  values().requires_grad_(required);
  return *this;
}

SparseTensor SparseTensor::detach() const { return holding(*this, values().detach()); }

void SparseTensor::backward(const Value& gradient, const BackwardOptions& options) const {
  const CallScope scope("backward");
  if (options.gradient.defined()) {
    fail(ErrorCode::kInvalidArgument, "a sparse tensor takes its cotangent before the options");
  }
  checked_array(gradient.stored());
  const NoGradGuard unrecorded;
  BackwardOptions on_values = options;
  on_values.gradient = stored_like(*this, gradient, "the output");
  values().backward(on_values);
}

SparseTensor SparseTensor::grad() const {
  Tensor gradient = values().grad();
  return gradient.defined() ? holding(*this, std::move(gradient)) : SparseTensor();
}

Tensor Value::dense() const {
  if (!is_sparse()) return dense_;
  fail(ErrorCode::kInvalidArgument, "expected a dense tensor, got a sparse one of shape ", shape(),
       "; use to_dense, or take it as a SparseTensor");
}

SparseTensor Value::sparse() const {
  if (!dense_.defined()) return sparse_;
  fail(ErrorCode::kInvalidArgument, "expected a sparse tensor, got a dense one of shape ", shape(),
       "; use to_sparse_coo");
}

Value Value::storing(Tensor other) const {
  if (is_sparse() && other.defined()) return holding(sparse_, std::move(other));
  return other;
}

std::ostream& operator<<(std::ostream& out, const SparseTensor& s) {
  return out << printed(s, static_cast<int>(std::clamp<std::streamsize>(out.precision(), 1, 17)));
}

std::ostream& operator<<(std::ostream& out, const Value& value) {
  return value.is_sparse() ? out << value.sparse() : out << value.dense();
}

std::string to_string(const SparseTensor& s) { return printed(s, 6); }
std::string to_string(Layout layout) {
  return layout == Layout::kCoo ? "sparse_coo" : "sparse_csr";
}

ValueList::ValueList(const Tensor& tensor) : std::vector<Value>{tensor} {}
ValueList::ValueList(const SparseTensor& tensor) : std::vector<Value>{tensor} {}
ValueList::ValueList(const Value& value) : std::vector<Value>{value} {}
ValueList::ValueList(std::initializer_list<Value> values) : std::vector<Value>(values) {}
ValueList::ValueList(std::vector<Value> values) : std::vector<Value>(std::move(values)) {}
ValueList::ValueList(const std::vector<Tensor>& all) : std::vector<Value>(all.begin(), all.end()) {}
ValueList::ValueList(const std::vector<SparseTensor>& all)
    : std::vector<Value>(all.begin(), all.end()) {}

}  // namespace twingrad
