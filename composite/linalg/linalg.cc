#include "twingrad/composite/linalg/linalg.h"

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor as_matrices(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, -1), -1); }
Tensor identity_for(const Tensor& a) { return eye(a.size(-1), {a.dtype(), a.device()}); }

void require_square(const Shape& a) {
  if (rank(a) >= 2 && a.back() == a[rank(a) - 2]) return;
  fail(ErrorCode::kShape, "expected a square matrix or a batch of them, got shape ", a);
}

Specs check_square(Inputs in, const Attrs& /*attrs*/) {
  require_square(in[0].shape());
  return one_output(in[0].shape(), in[0].dtype());
}

Specs check_det(Inputs in, const Attrs& /*attrs*/) {
  require_square(in[0].shape());
  return one_output(batch_shape(in[0].shape()), in[0].dtype());
}

// `solve` has given both operands the same batch.
Specs check_solve(Inputs in, const Attrs& /*attrs*/) {
  require_like("b", in[1], in[1].shape(), in[0].dtype());
  return one_output(in[1].shape(), in[0].dtype());
}

Tensor solve_matrices(const Tensor& a, const Tensor& b) {
  const Shape batch = common_batch(a.shape(), b.shape());
  const auto in_batch = [&](const Tensor& x) {
    Shape shape = batch;
    shape.append(x.shape().end() - 2, x.shape().end());
    return shape == x.shape() ? x : broadcast_to(x, shape);
  };
  return call(op<"solve">(), {in_batch(a), in_batch(b)});
}

void solve_rule(RuleCall& r) {
  const Tensor db = solve_matrices(transposed(widened(r.input(0))), widened(r.grad()));
  if (r.wants(0)) r.give(0, -matmul(db, transposed(widened(r.output()))));
  r.give(1, db);
}

// The symmetric part of L⁻ᵀ Φ L⁻¹, where Φ is the lower triangle of Lᵀ g with half its diagonal.
void cholesky_rule(RuleCall& r) {
  const Tensor upper = transposed(widened(r.output()));
  const Tensor phi = tril(matmul(upper, tril(widened(r.grad())))) * (1 - identity_for(upper) / 2);
  const Tensor whole = solve_matrices(upper, transposed(solve_matrices(upper, phi)));
  r.give(0, (whole + transposed(whole)) / 2);
}

// The determinant may leave the range where the cofactors do not. They are homogeneous of degree
// n - 1, so such a matrix is first scaled to a determinant near 1.
Tensor regular_cofactors(const Tensor& a) {
  const std::int64_t n = std::max<std::int64_t>(a.size(-1), 1);
  const Tensor log_size = as_matrices(slogdet(detach(a)).logabsdet);
  const Tensor scale = exp(where(abs(log_size) > 300, log_size / n, 0));
  const Tensor scaled = a / scale;
  return as_matrices(det(scaled)) * transposed(inv(scaled)) * pow(scale, n - 1);
}

// det(a) a⁻ᵀ has no value at a singular matrix, and its derivatives lose their digits near one. But
// for a constant shift S of rank r, the cofactors of a + t S are a polynomial of degree r in t, and
// so follow from regular matrices at t = ±1/m, ..., ±m/m by Lagrange's formula. That identity holds
// for every a, so its derivatives are right too.
Tensor cofactors(const Tensor& a) {
  const Tensors shift = call_all(op<"singular_shift">(), {detach(a)});
  // A compiled function cannot look at the rank, and allows for any.
  const int64_t degree = a.numel() == 0         ? 0
                         : capture() != nullptr ? a.size(-1)
                                                : amax(shift[1]).item<int64_t>();
  if (degree == 0) return regular_cofactors(a);
  const int64_t m = degree / 2 + 1;
  Tensor total = zeros_like(a);
  double weight = -1;
  for (int64_t k = 1; k <= m; ++k) {
    weight *= -static_cast<double>(m - k + 1) / static_cast<double>(m + k);
    const Tensor step = shift[0] * k / m;
    total = total + weight * (regular_cofactors(a + step) + regular_cofactors(a - step));
  }
  return total;
}

void det_rule(RuleCall& r) {
  r.give(0, as_matrices(r.grad()) * cofactors(cast(r.input(0), kFloat64)));
}

void slogdet_rule(RuleCall& r) {
  if (!r.grad(1).defined()) return;
  r.give(0, as_matrices(r.grad(1)) * transposed(inv(widened(r.input(0)))));
}

Specs check_slogdet(Inputs in, const Attrs& attrs) {
  Specs specs = check_det(in, attrs);
  specs.push_back(specs[0]);
  return specs;
}

Specs check_singular_shift(Inputs in, const Attrs& attrs) {
  Specs specs = check_square(in, attrs);
  specs.emplace_back(batch_shape(in[0].shape()), kInt64);
  return specs;
}

}  // namespace

bool detail::solves_for_vectors(const Shape& a, const Shape& b) {
  require_square(a);
  const bool vectors = rank(b) == 1 || b == reduced_shape(a, rank(a) - 1, false);
  if (!b.empty() && b[rank(b) - (vectors ? 1 : 2)] == a.back()) return vectors;
  fail(ErrorCode::kShape, "a of shape ", a, " needs a b with ", a.back(), " rows, got shape ", b);
}

Tensor solve(const Tensor& a, const Tensor& b) {
  const CallScope scope("solve");
  const bool vectors = solves_for_vectors(a.shape(), b.shape());
  return vectors ? squeeze(solve_matrices(a, unsqueeze(b, -1)), -1) : solve_matrices(a, b);
}

Tensor inv(const Tensor& a) {
  const CallScope scope("inv");
  require_square(a.shape());
  return solve_matrices(a, identity_for(a));
}

Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  const Tensor lower = call(op<"cholesky">(), {a});
  return options.upper ? contiguous(transposed(lower)) : lower;
}

Tensor det(const Tensor& a) { return call(op<"det">(), {a}); }

SignAndLogAbsDet slogdet(const Tensor& a) {
  const Tensors results = call_all(op<"slogdet">(), {a});
  return {results[0], results[1]};
}

Tensor cross(const Tensor& a, const Tensor& b, int64_t dim) {
  const CallScope scope("cross");
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  const int64_t back = wrap_dim(dim, rank(shape)) - rank(shape);
  if (shape.empty() || std::min(a.dim(), b.dim()) < -back || a.size(back) != 3 ||
      b.size(back) != 3) {
    fail(ErrorCode::kShape, "dim ", dim, " must have size 3, got shapes ", a.shape(), " and ",
         b.shape());
  }
  const Tensor x = widened(a);
  const Tensor y = widened(b);
  return cast(roll(x * roll(y, -1, back) - roll(x, -1, back) * y, -1, back), result_type({a, b}));
}

Ops detail::linalg_ops() {
  return {
      {.name = "solve",
       .function = {"a, b", bind<solve>(), sparse_forms::solve},
       .traits = kRefusing | kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_solve,
                     .saves = save_for_linear_system,
                     .backward = solve_rule}},
      {.name = "inv", .function = {"a", bind<inv>()}, .traits = kOnHost, .dtypes = kFloats},
      {.name = "cholesky",
       .function = {"a, upper=False",
                    bind([](const Tensor& a, bool upper) { return cholesky(a, {upper}); })},
       .traits = kRefusing | kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_square, .saves = save_output, .backward = cholesky_rule}},
      {.name = "det",
       .function = {"a", bind<det>()},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_det, .saves = save_inputs, .backward = det_rule}},
      {.name = "slogdet",
       .function = {"a", bind([](const Tensor& a) {
                      const auto [sign, logabsdet] = slogdet(a);
                      return Argument::List{sign, logabsdet};
                    })},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_slogdet, .saves = save_inputs, .backward = slogdet_rule}},
      {.name = "singular_shift",
       .function = {"a", invoke_directly},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_singular_shift, .backward = zero_gradient}},
      {.name = "cross", .function = {"a, b, dim=-1", bind<cross>()}, .dtypes = kNumbers},
  };
}

}  // namespace twingrad
