#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/linalg.h"
#include "twingrad/composite/linalg/matrices.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The derivative of exp at a along v is the upper right block of the exponential of [a v; 0 a].
// The size of v is taken out, since it would cost squarings and digits.
Tensor exponential_slope(const Tensor& a, const Tensor& v) {
  if (a.numel() == 0) return v;
  const int64_t n = a.size(-1);
  const Tensor largest = amax(abs(as_constant(v)), {-2, -1}, {.keepdim = true});
  const Tensor unit = where(largest == 0, 1, largest);
  const Tensor blocks = cat({cat({a, v / unit}, -1), cat({zeros_like(a), a}, -1)}, -2);
  return narrow(narrow(call(op<"matrix_exp">(), {blocks}), -2, 0, n), -1, n, n) * unit;
}

}  // namespace

Tensor matrix_exp(const Tensor& a) {
  const CallScope scope("matrix_exp");
  return cast(call(op<"matrix_exp">(), {wide_matrices(a)}), a.dtype());
}

Ops detail::matrix_exp_ops() {
  return {{.name = "matrix_exp",
           .function = {"a", bind<matrix_exp>()},
           .traits = kOnHost,
           .dtypes = kInexact,
           .primitive = {
               .check = check_square,
               .saves = save_inputs,
               .backward =
                   [](RuleCall& r) { r.give(0, exponential_slope(adjoint(r.input(0)), r.grad())); },
               .forward =
                   [](const RuleCall& r, Inputs tangents) {
                     return Tensors{exponential_slope(r.input(0), tangents[0])};
                   },
               .batch = batch_along,
               .reach = reach_by_matrix}}};
}

}  // namespace twingrad
