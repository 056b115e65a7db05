// The pseudoinverse. Its op takes (a, the pseudoinverse of a), and gives the second input the
// derivatives that it has at a constant rank. Those need no singular vectors.
#include <algorithm>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/matrices.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;

namespace {

// -Pᴴ g Pᴴ + (I - A P) gᴴ P Pᴴ + Pᴴ P gᴴ (I - P A), for a tall A, with no large square product.
void pinv_rule(RuleCall& r) {
  const Tensor& a = r.input(0);
  const Tensor& p = r.output();
  const Tensor ph = adjoint(p);
  const Tensor gh = adjoint(r.grad());
  const Tensor pg = matmul(p, gh);
  const Tensor outside = matmul(gh - matmul(a, pg), matmul(p, ph));
  r.give(0, outside + matmul(ph, pg - matmul(pg, matmul(p, a)) - adjoint(pg)));
}

// A number, or one for each matrix.
using Tolerance = std::optional<Operand>;

// `a` is in the widest dtype, and `dtype` is the user's.
Tensor pseudoinverse(const Tensor& a, DType dtype, const Tolerance& atol, const Tolerance& rtol) {
  if (a.size(-2) < a.size(-1)) return adjoint(pseudoinverse(adjoint(a), dtype, atol, rtol));
  const auto given = [&](const Tolerance& x) {
    const Tensor wide = cast_beside(x.value_or(0).tensor(), kFloat64, a);
    return unsqueeze(broadcast_to(as_constant(wide), batch_shape(a.shape())), -1);
  };
  const Tensor absolute = given(atol);
  const Tensor relative = given(rtol);
  if (a.numel() == 0) return adjoint(a);
  const SvdFactors fixed = thin_svd(as_constant(a), dtype);
  const Tensor largest = narrow(fixed.s, -1, 0, 1);
  const Tensor noise =
      largest * std::max(epsilon(kFloat64) * static_cast<double>(a.size(-2)),
                         epsilon(compute_type(dtype)) * static_cast<double>(a.size(-1)));
  const bool has_tolerance = atol || rtol;
  const Tensor cut = has_tolerance ? maximum(absolute, largest * relative) : noise;
  const Tensor is_kept = fixed.s > cut;
  const auto inverse_of = [&](const SvdFactors& f) {
    return matmul(adjoint(f.vh) * unsqueeze(where(is_kept, reciprocal(f.s), 0), -2), adjoint(f.u));
  };
  // The rule has squares of the pseudoinverse, so it gets a matrix whose size is near 1.
  const Tensor unit = unsqueeze(pow(2.0, floor(log2(where(largest > 0, largest, 1)))), -1);
  Tensor p = call(op<"pinv">(), {a / unit, inverse_of(fixed) * unit}) / unit;
  if (!has_tolerance || (!would_record({a}) && capture() == nullptr)) return p;
  // A matrix that loses more than noise has another rank nearby. It takes the way through `svd`.
  const Tensor is_cut =
      as_matrices(logical_and(any(logical_and(!is_kept, fixed.s > noise), -1), any(is_kept, -1)));
  return where(is_cut, inverse_of(thin_svd(where(is_cut, a, as_constant(a)), dtype)), p);
}

Tensor pinv_with(const Tensor& a, const Tolerance& atol, const Tolerance& rtol) {
  return contiguous(cast(pseudoinverse(wide_matrices(a), a.dtype(), atol, rtol), a.dtype()));
}

}  // namespace

Tensor pinv(const Tensor& a, const RankOptions& options) {
  const CallScope scope("pinv");
  return pinv_with(a, options.atol, options.rtol);
}

// A second pass, on the residual, removes the error that forming the pseudoinverse adds.
Tensor lstsq(const Tensor& a, const Tensor& b, const RankOptions& options) {
  const CallScope scope("lstsq");
  const Tensor wide = wide_matrices(a);
  require_one_dtype({a, b});
  const bool vectors = b.dim() == 1 || b.shape() == reduced_shape(a.shape(), a.dim() - 1, false);
  if (b.dim() == 0 || b.size(vectors ? -1 : -2) != a.size(-2)) {
    fail(ErrorCode::kShape, "a of shape ", a.shape(), " needs a b with ", a.size(-2),
         " rows, got shape ", b.shape());
  }
  const Tensor p = pseudoinverse(wide, a.dtype(), options.atol, options.rtol);
  const Tensor columns = in_widest(vectors ? unsqueeze(b, -1) : b);
  const Tensor first = matmul(p, columns);
  const Tensor x = first + matmul(p, columns - matmul(wide, first));
  return cast(vectors ? squeeze(x, -1) : x, a.dtype());
}

Ops detail::least_squares_ops() {
  return {
      {.name = "pinv",
       .function = {"a, atol=None, rtol=None", bind<pinv_with>()},
       .traits = kOnHost,
       .dtypes = kInexact,
       .primitive = {
           .check = [](Inputs in,
                       const Attrs& /*attrs*/) { return one_output(in[1].shape(), in[1].dtype()); },
           .composite = [](Inputs in, const Attrs& /*attrs*/) { return Tensors{in[1]}; },
           .saves = [](InputMask /*required*/) { return input_bit(0) | kOutputsBit; },
           .backward = pinv_rule,
           .batch = batch_along,
           .reach = reach_by_matrix}},
      {.name = "lstsq",
       .function = {"a, b, rcond=None",
                    bind([](const Tensor& a, const Tensor& b, std::optional<double> rcond) {
                      return lstsq(a, b, {.rtol = rcond});
                    })},
       .traits = kOnHost,
       .dtypes = kInexact},
  };
}

}  // namespace twingrad
