// The product of two sparse matrices, c = a b. It and both of its gradients walk the same triples
// (i, k, j), so a derivative costs what the product does, however full c is.
#include <memory>

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/sparse/matrix.h"

namespace twingrad {

using namespace detail;

namespace {

Attrs attrs_for(const ProductPatterns& patterns) {
  return {.payload = std::make_shared<ProductPatterns>(patterns)};
}

const ProductPatterns& patterns_in(const Attrs& attrs) {
  return attrs.payload.as<ProductPatterns>();
}

// a b
Tensor product(const Tensor& a, const Tensor& b, const Attrs& attrs) {
  return call(op<"sparse_product">(), {a, b}, attrs);
}

// c bᵀ, on the pattern of a.
Tensor left_factor(const Tensor& c, const Tensor& b, const Attrs& attrs) {
  return call(op<"sparse_product_adjoint">(), {c, b}, attrs);
}

// aᵀ c, on the pattern of b, which is the left factor of cᵀ = bᵀ aᵀ.
Tensor right_factor(const Tensor& c, const Tensor& a, const Attrs& attrs) {
  const ProductPatterns& patterns = patterns_in(attrs);
  const SparseTensor ct = transpose(make_sparse(patterns.c, c, Layout::kCoo), 0, 1);
  const SparseTensor at = transpose(make_sparse(patterns.a, a, Layout::kCoo), 0, 1);
  const auto [bt, order] = Pattern::of(patterns.b).transposed(0, 1);
  const Tensor found =
      left_factor(ct.values(), at.values(), attrs_for({bt, at.pattern(), ct.pattern()}));
  return order.defined() ? put_rows(found, order, bt.nnz()) : found;
}

template <SparsePattern ProductPatterns::*Result>
Specs check_product(Inputs in, const Attrs& attrs) {
  require_one_dtype(in);
  return one_output({(patterns_in(attrs).*Result).nnz()}, in[0].dtype());
}

void product_rule(RuleCall& r) {
  if (r.wants(0)) r.give(0, left_factor(r.grad(), conj(r.input(1)), r.attrs()));
  if (r.wants(1)) r.give(1, right_factor(r.grad(), conj(r.input(0)), r.attrs()));
}

void left_factor_rule(RuleCall& r) {
  if (r.wants(0)) r.give(0, product(r.grad(), conj(r.input(1)), r.attrs()));
  if (r.wants(1)) r.give(1, right_factor(conj(r.input(0)), r.grad(), r.attrs()));
}

ProductPatterns checked_patterns(const SparseTensor& a, const SparseTensor& b) {
  const auto is_matrix = [](const SparseTensor& s) { return s.dim() == 2 && s.dense_dim() == 0; };
  if (!is_matrix(a) || !is_matrix(b) || a.size(1) != b.size(0)) {
    fail(ErrorCode::kShape, "two sparse operands must be matrices of [m, k] and [k, n], with no ",
         "dense dims; got shapes ", a.shape(), " and ", b.shape());
  }
  return ProductPatterns::of(a.pattern(), b.pattern());
}

SparseTensor adjoint_of(const Value& g, const SparseTensor& a, const SparseTensor& b) {
  const ProductPatterns patterns = checked_patterns(a, b);
  const SparseTensor c =
      make_sparse(patterns.c, zeros({patterns.c.nnz()}, {.device = a.device()}), Layout::kCoo);
  return holding(a, left_factor(stored_like(c, g, "the product"), b.values(), attrs_for(patterns)));
}

}  // namespace

SparseTensor matmul(const SparseTensor& a, const SparseTensor& b) {
  const CallScope scope("matmul");
  const ProductPatterns patterns = checked_patterns(a, b);
  return make_sparse(patterns.c, product(a.values(), b.values(), attrs_for(patterns)), a.layout());
}

Ops detail::sparse_product_ops() {
  const Invoke multiply =
      bind([](const SparseTensor& a, const SparseTensor& b) { return matmul(a, b); });
  return {
      {.name = "sparse_product",
       .function = {"a, b", multiply, multiply},
       .traits = kSumming | kBilinear,
       .dtypes = kNumbers,
       .primitive = {.check = check_product<&ProductPatterns::c>,
                     .saves = save_other_factor,
                     .backward = product_rule}},
      {.name = "sparse_product_adjoint",
       .function = {"g, a, b", bind<adjoint_of>(), bind<adjoint_of>()},
       .traits = kSumming | kBilinear,
       .dtypes = kNumbers,
       .primitive = {.check = check_product<&ProductPatterns::a>,
                     .saves = save_other_factor,
                     .backward = left_factor_rule}},
  };
}

}  // namespace twingrad
