#include "twingrad/composite/linalg/linalg.h"

#include <memory>

#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse/forms.h"
#include "twingrad/kernels/kept_factors.h"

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

// Rules pass these attributes on, and with them the factors.
Attrs new_factors() { return {.payload = std::make_shared<KeptFactors>()}; }

Attrs for_transpose(Attrs attrs) {
  attrs.reverse = !attrs.reverse;
  return attrs;
}

Tensor solve_matrices(const Tensor& a, const Tensor& b, const Attrs& attrs = new_factors()) {
  const Shape batch = common_batch(a.shape(), b.shape());
  const auto in_batch = [&](const Tensor& x) {
    Shape shape = batch;
    shape.append(x.shape().end() - 2, x.shape().end());
    return shape == x.shape() ? x : broadcast_to(x, shape);
  };
  return call(op<"solve">(), {in_batch(a), in_batch(b)}, attrs);
}

void solve_rule(RuleCall& r) {
  const Tensor db =
      solve_matrices(widened(r.input(0)), widened(r.grad()), for_transpose(r.attrs()));
  if (r.wants(0)) {
    const Tensor da = -matmul(db, transposed(widened(r.output())));
    r.give(0, r.attrs().reverse ? transposed(da) : da);
  }
  r.give(1, db);
}

// The symmetric part of L⁻ᵀ Φ L⁻¹, where Φ is the lower triangle of Lᵀ g with half its diagonal.
void cholesky_rule(RuleCall& r) {
  const Tensor upper = transposed(widened(r.output()));
  const Tensor phi = tril(matmul(upper, tril(widened(r.grad())))) * (1 - identity_for(upper) / 2);
  const Attrs factors = new_factors();
  const Tensor whole =
      solve_matrices(upper, transposed(solve_matrices(upper, phi, factors)), factors);
  r.give(0, (whole + transposed(whole)) / 2);
}

// The gradient of det(a), differentiated along each of the directions.
Tensor cofactors(const Tensor& a, const std::vector<Tensor>& directions) {
  std::vector<Tensor> inputs{a};
  inputs.insert(inputs.end(), directions.begin(), directions.end());
  return call(op<"cofactors">(), borrow_all(inputs), new_factors());
}

Specs check_cofactors(Inputs in, const Attrs& attrs) {
  for (const Tensor& v : in) require_like("a direction", v, in[0].shape(), in[0].dtype());
  return check_square(in, attrs);
}

// A derivative is symmetric in its directions, and the cotangent is one more.
void cofactors_rule(RuleCall& r) {
  for (std::size_t i = 0; i < r.input_count(); ++i) {
    if (!r.wants(i)) continue;
    std::vector<Tensor> inputs;
    for (std::size_t k = 0; k < r.input_count(); ++k) {
      if (k == 0 || k != i) inputs.push_back(r.input(k));
    }
    inputs.push_back(r.grad());
    r.give(i, call(r.op(), borrow_all(inputs), r.attrs()));
  }
}

void det_rule(RuleCall& r) {
  const Tensor slopes = call(op<"cofactors">(), {cast(r.input(0), kFloat64)}, r.attrs());
  r.give(0, chain_mul(as_matrices(r.grad()), slopes));
}

void slogdet_rule(RuleCall& r) {
  if (!r.grad(1).defined()) return;
  const Tensor a = cast(r.input(0), kFloat64);
  const Tensor slopes = solve_matrices(a, identity_for(a), for_transpose(r.attrs()));
  r.give(0, chain_mul(as_matrices(r.grad(1)), slopes));
}

Blocks reach_by_matrix(const ReachCall& r) {
  Blocks blocks = reach_along(r, {-2, -1});
  if (rank(r.output_shape) < rank(r.input_shape())) blocks.of_output = Tensor();
  return blocks;
}

Specs check_slogdet(Inputs in, const Attrs& attrs) {
  Specs specs = check_det(in, attrs);
  specs.push_back(specs[0]);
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

Tensor det(const Tensor& a) { return call(op<"det">(), {a}, new_factors()); }

SignAndLogAbsDet slogdet(const Tensor& a) {
  const Tensors results = call_all(op<"slogdet">(), {a}, new_factors());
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
                     .backward = solve_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "inv", .function = {"a", bind<inv>()}, .traits = kOnHost, .dtypes = kFloats},
      {.name = "cholesky",
       .function = {"a, upper=False",
                    bind([](const Tensor& a, bool upper) { return cholesky(a, {upper}); })},
       .traits = kRefusing | kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_square,
                     .saves = save_output,
                     .backward = cholesky_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "det",
       .function = {"a", bind<det>()},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_det,
                     .saves = save_inputs,
                     .backward = det_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "slogdet",
       .function = {"a", bind([](const Tensor& a) {
                      const auto [sign, logabsdet] = slogdet(a);
                      return Argument::List{sign, logabsdet};
                    })},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_slogdet,
                     .saves = save_inputs,
                     .backward = slogdet_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "cofactors",
       .function = {"a, directions", bind<cofactors>()},
       .traits = kOnHost,
       .dtypes = kFloats,
       .primitive = {.check = check_cofactors,
                     .saves = save_inputs,
                     .backward = cofactors_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "cross", .function = {"a, b, dim=-1", bind<cross>()}, .dtypes = kNumbers},
  };
}

}  // namespace twingrad
