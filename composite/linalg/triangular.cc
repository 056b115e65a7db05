// Triangular factors and systems. In `attrs`, `reverse` means the upper triangle, and `exclusive` a
// diagonal of ones.
#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/linalg.h"
#include "twingrad/composite/linalg/matrices.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor substitute(const Tensor& a, const Tensor& b, bool is_upper, bool is_unit = false) {
  return solve_by(op<"solve_triangular">(), a, b, {.exclusive = is_unit, .reverse = is_upper});
}

void substitution_rule(RuleCall& r) {
  const bool is_upper = r.attrs().reverse;
  const int64_t skipped = r.attrs().exclusive ? 1 : 0;
  const Tensor db = substitute(adjoint(r.input(0)), r.grad(), !is_upper, r.attrs().exclusive);
  if (r.wants(0)) {
    const Tensor whole = matmul(-db, adjoint(r.output()));
    r.give(0, is_upper ? triu(whole, {skipped}) : tril(whole, {-skipped}));
  }
  r.give(1, db);
}

// L⁻ᴴ Φ L⁻¹, where Φ is the Hermitian matrix that has half the lower triangle of Lᴴ g.
void cholesky_rule(RuleCall& r) {
  const Tensor upper = adjoint(r.output());
  const Tensor lower = tril(matmul(upper, tril(r.grad())));
  const Tensor phi = (lower + adjoint(lower)) * where(on_diagonal(lower), 0.25, 0.5);
  r.give(0, substitute(upper, adjoint(substitute(upper, phi, true)), true));
}

}  // namespace

Tensor cholesky(const Tensor& a, const CholeskyOptions& options) {
  const CallScope scope("cholesky");
  const Tensor lower = cast(call(op<"cholesky">(), {wide_matrices(a)}), a.dtype());
  return options.upper ? contiguous(adjoint(lower)) : lower;
}

Tensor solve_triangular(const Tensor& a, const Tensor& b, const SolveTriangularOptions& options) {
  const CallScope scope("solve_triangular");
  require_one_dtype({a, b});
  const auto turned = [&](const Tensor& x) { return options.left ? x : transposed(x); };
  const Tensor x = substitute(turned(wide_matrices(a)), turned(wide_matrices(b)),
                              options.upper == options.left, options.unitriangular);
  return contiguous(cast(turned(x), a.dtype()));
}

Ops detail::triangular_ops() {
  return {
      {.name = "cholesky",
       .function = {"a, upper=False",
                    bind([](const Tensor& a, bool upper) { return cholesky(a, {upper}); })},
       .traits = kRefusing | kOnHost,
       .dtypes = kInexact,
       .primitive = {.check = check_square,
                     .saves = save_output,
                     .backward = cholesky_rule,
                     .batch = batch_along,
                     .reach = reach_by_matrix}},
      {.name = "solve_triangular",
       .function = {"a, b, upper, left=True, unitriangular=False",
                    bind([](const Tensor& a, const Tensor& b, bool upper, bool left, bool is_unit) {
                      return solve_triangular(a, b, {upper, left, is_unit});
                    })},
       .traits = kRefusing | kOnHost,
       .dtypes = kInexact,
       .primitive = solving(substitution_rule)},
  };
}

}  // namespace twingrad
