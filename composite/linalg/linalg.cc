#include "twingrad/composite/linalg/linalg.h"

#include <memory>

#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/composite/linalg/matrices.h"
#include "twingrad/composite/sparse/forms.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Specs check_det(Inputs in, const Attrs& /*attrs*/) {
  require_square(in[0].shape());
  return one_output(batch_shape(in[0].shape()), in[0].dtype());
}

// Rules pass these attributes on, and with them the factors.
Attrs new_factors() { return {.payload = std::make_shared<KeptFactors>()}; }

Attrs for_adjoint(Attrs attrs) {
  attrs.reverse = !attrs.reverse;
  return attrs;
}

Tensor solve_matrices(const Tensor& a, const Tensor& b, const Attrs& attrs = new_factors()) {
  return solve_by(op<"solve">(), a, b, attrs);
}

void solve_rule(RuleCall& r) {
  const Tensor db = solve_matrices(widened(r.input(0)), widened(r.grad()), for_adjoint(r.attrs()));
  if (r.wants(0)) {
    const Tensor da = matmul(-db, adjoint(widened(r.output())));
    r.give(0, r.attrs().reverse ? adjoint(da) : da);
  }
  r.give(1, db);
}

// The derivative of det(a) for each element, differentiated along each of the directions.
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
    inputs.push_back(conj(r.grad()));
    r.give(i, conj(call(r.op(), borrow_all(inputs), r.attrs())));
  }
}

void det_rule(RuleCall& r) {
  const Tensor slopes = call(op<"cofactors">(), {in_widest(r.input(0))}, r.attrs());
  r.give(0, chain_mul(as_matrices(r.grad()), conj(slopes)));
}

// log det is logabsdet, plus i times the angle of the sign.
void slogdet_rule(RuleCall& r) {
  const Tensor a = in_widest(r.input(0));
  Tensor g = r.grad(1);
  if (is_complex(a.dtype()) && r.grad(0).defined())
    add_term(g, complex(0, imag(r.grad(0) * conj(r.output(0)))));
  if (!g.defined()) return;
  r.give(0, chain_mul(as_matrices(g), solve_matrices(a, identity_for(a), for_adjoint(r.attrs()))));
}

Specs check_slogdet(Inputs in, const Attrs& attrs) {
  Specs specs = check_det(in, attrs);
  specs.emplace_back(batch_shape(in[0].shape()), real_type(in[0].dtype()));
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

// The kernel finds that the factor is triangular, and does not decompose it.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, const CholeskyOptions& options) {
  const CallScope scope("cholesky_solve");
  require_dtype(b.dtype(), kInexact);
  require_one_dtype({b, factor});
  const auto kept = std::make_shared<KeptFactors>();
  kept->is_upper = options.upper;
  const Attrs first{.reverse = options.upper, .payload = kept};
  const Tensor wide = in_widest(factor);
  return cast(solve_matrices(wide, solve_matrices(wide, in_widest(b), first), for_adjoint(first)),
              b.dtype());
}

Tensor det(const Tensor& a) { return call(op<"det">(), {a}, new_factors()); }

SignAndLogAbsDet slogdet(const Tensor& a) {
  const Tensors results = call_all(op<"slogdet">(), {a}, new_factors());
  return {results[0], results[1]};
}

Ops detail::linalg_ops() {
  return {
      {.name = "solve",
       .function = {"a, b", bind<solve>(), sparse_forms::solve},
       .traits = kRefusing | kOnHost,
       .dtypes = kInexact,
       .primitive = solving(solve_rule)},
      {.name = "inv", .function = {"a", bind<inv>()}, .traits = kOnHost, .dtypes = kInexact},
      {.name = "cholesky_solve",
       .function = {"b, factor, upper=False",
                    bind([](const Tensor& b, const Tensor& factor, bool upper) {
                      return cholesky_solve(b, factor, {upper});
                    })},
       .traits = kOnHost,
       .dtypes = kInexact},
      {.name = "det",
       .function = {"a", bind<det>()},
       .traits = kOnHost,
       .dtypes = kInexact,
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
       .dtypes = kInexact,
       .primitive = {.check = check_slogdet,
                     .saves = save_everything,
                     .backward = slogdet_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      building_block({.name = "cofactors",
                      .function = {"a, directions", bind<cofactors>()},
                      .traits = kOnHost,
                      .dtypes = kInexact,
                      .primitive = {.check = check_cofactors,
                                    .saves = save_inputs,
                                    .backward = cofactors_rule,
                                    .batch = batch_along,
                                    .reach = reach_by_matrix}}),
  };
}

}  // namespace twingrad
