// Elementwise ops on sparse tensors: the dense op on the values, once those are on one pattern.
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/sparse/merge.h"

namespace twingrad {

using namespace detail;

namespace {

// The one adapter. The dense op brings its kernels, its rule and what that saves.
template <class F = Tensor (*)(const Tensor&)>
SparseTensor on_values(const char* name, const SparseTensor& s, F dense_op) {
  const CallScope scope(name);
  return holding(s, dense_op(s.values()));
}

using Sum = Tensor (*)(const Operand&, const Operand&, const AddOptions&);

SparseTensor on_union(const char* name, Sum sum, const SparseTensor& a, const SparseTensor& b,
                      const AddOptions& options) {
  const CallScope scope(name);
  require_same_dims(a, b);
  if (a.pattern() == b.pattern()) return holding(a, sum(a.values(), b.values(), options));
  const Union all(a.pattern(), b.pattern());
  const auto spread = [count = all.pattern.nnz()](const SparseTensor& s, const Array& positions) {
    return s.nnz() == count ? s.values() : put_rows(s.values(), positions, count);
  };
  return make_sparse(all.pattern, sum(spread(a, all.of_a), spread(b, all.of_b), options),
                     a.layout());
}

// A smaller partner, such as a number, would make a huge result from small operands.
Tensor dense_beside(const char* name, const SparseTensor& s, const Tensor& partner) {
  const CallScope scope(name);
  if (broadcasts_to(s.shape(), partner.shape())) return dense_from(s);
  fail(ErrorCode::kShape, "a dense operand of shape ", partner.shape(),
       " would fill in the unstored entries of shape ", s.shape(),
       "; use to_dense, or values and with_values");
}

}  // namespace

SparseTensor relu(const SparseTensor& s) { return on_values("relu", s, relu); }
SparseTensor relu6(const SparseTensor& s) { return on_values("relu6", s, relu6); }

SparseTensor leaky_relu(const SparseTensor& s, const LeakyReluOptions& options) {
  return on_values("leaky_relu", s, [&](const Tensor& x) { return leaky_relu(x, options); });
}

SparseTensor pow(const SparseTensor& s, const Scalar& exponent) {
  return on_values("pow", s, [&](const Tensor& x) {
    if (!is_complex(exponent.dtype()) && exponent.real() > 0) return pow(x, exponent);
    fail(ErrorCode::kInvalidArgument, "only a positive exponent keeps the unstored zeros, got ",
         Argument(exponent), "; use to_dense, or values and with_values");
  });
}

SparseTensor add(const SparseTensor& a, const SparseTensor& b, const AddOptions& options) {
  return on_union("add", add, a, b, options);
}

SparseTensor sub(const SparseTensor& a, const SparseTensor& b, const AddOptions& options) {
  return on_union("sub", sub, a, b, options);
}

Tensor add(const SparseTensor& a, const Tensor& b, const AddOptions& options) {
  return add(dense_beside("add", a, b), b, options);
}

Tensor add(const Tensor& a, const SparseTensor& b, const AddOptions& options) {
  return add(a, dense_beside("add", b, a), options);
}

Tensor sub(const SparseTensor& a, const Tensor& b, const AddOptions& options) {
  return sub(dense_beside("sub", a, b), b, options);
}

Tensor sub(const Tensor& a, const SparseTensor& b, const AddOptions& options) {
  return sub(a, dense_beside("sub", b, a), options);
}

SparseTensor mul(const SparseTensor& a, const SparseTensor& b) {
  const CallScope scope("mul");
  require_same_dims(a, b);
  if (a.pattern() == b.pattern()) return holding(a, a.values() * b.values());
  const Intersection common(a.pattern(), b.pattern());
  const bool within_a = common.in_b.numel() == b.nnz();
  return make_sparse(within_a ? b.pattern() : part_of(a.pattern(), common.in_a),
                     take_rows(a.values(), common.in_a) * take_rows(b.values(), common.in_b),
                     a.layout());
}

SparseTensor mul(const SparseTensor& a, const Operand& b) {
  return on_values("mul", a, [&](const Tensor& x) { return x * values_at(b.tensor(), a); });
}

SparseTensor mul(const Operand& a, const SparseTensor& b) { return mul(b, a); }

SparseTensor div(const SparseTensor& a, const Operand& b) {
  return on_values("div", a, [&](const Tensor& x) { return x / values_at(b.tensor(), a); });
}

SparseTensor div(const SparseTensor& a, const SparseTensor& b) {
  const CallScope scope("div");
  require_same_dims(a, b);
  if (a.pattern() == b.pattern()) return holding(a, a.values() / b.values());
  fail(ErrorCode::kInvalidArgument, "two sparse operands need one pattern, or an entry would be ",
       "divided by an unstored zero; sparse_mask(a, b) puts a on the pattern of b");
}

}  // namespace twingrad
