// The ops take float64 or complex128, and `attrs.dtype` is the dtype that the user has. `svd` and
// `qr` take matrices that are at least as tall as they are wide.
#include "twingrad/composite/linalg/decompositions.h"

#include <numbers>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/linalg.h"
#include "twingrad/composite/linalg/matrices.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

constexpr std::uint32_t kOnlyValues = 1;

// 1 / d, or NaN where d is as good as 0 beside the largest of the values. Rules multiply by it
// plainly: a cotangent of 0 may be one side of a limit 0 / 0, and must not absorb the NaN.
Tensor unless_vanishing(const Tensor& d, const Tensor& values, DType dtype) {
  const Tensor largest = as_matrices(amax(abs(as_constant(values)), -1));
  return reciprocal(d) * where(abs(d) <= largest * coincidence(dtype), NAN, ones_like(d));
}

// Element (i, j) is 1 / (values[j] - values[i]), and the diagonal is 0.
Tensor inverse_gaps(const Tensor& values, DType dtype) {
  const Tensor gaps = unsqueeze(values, -2) - unsqueeze(values, -1);
  return where(on_diagonal(gaps), 0, unless_vanishing(gaps, values, dtype));
}

// Twice the skew part of Vᴴ g, which says how the cotangent g turns the vectors among themselves.
Tensor turning(const Tensor& vectors, const Tensor& g) {
  const Tensor overlaps = matmul(adjoint(vectors), g);
  return overlaps - adjoint(overlaps);
}

Specs check_eigh(Inputs in, const Attrs& attrs) {
  Specs specs = check_square(in, attrs);
  specs.insert(0, Spec(reduced_shape(in[0].shape(), in[0].dim() - 1, false), kFloat64));
  return specs;
}

// V (diag(g) + turning / (2 gaps)) Vᴴ.
void eigh_rule(RuleCall& r) {
  const Tensor& v = r.output(1);
  if (v.numel() == 0) return;
  Tensor left;
  if (r.grad(0).defined()) left = v * unsqueeze(r.grad(0), -2);
  if (r.grad(1).defined())
    add_term(left,
             matmul(v, turning(v, r.grad(1)) * (inverse_gaps(r.output(0), r.attrs().dtype) / 2)));
  r.give(0, matmul(left, adjoint(v)));
}

Specs check_svd(Inputs in, const Attrs& /*attrs*/) {
  const Shape batch = batch_shape(in[0].shape());
  const int64_t n = in[0].size(-1);
  return {{joined(batch, {n}), kFloat64},
          {in[0].shape(), in[0].dtype()},
          {joined(batch, {n, n}), in[0].dtype()}};
}

// With J and K the turnings of U and V, the middle factor between U and Vᴴ is
// diag(g) + (J + K) / (2 gaps) + (J - K) / (2 sums). A tall U can also turn out of its own span.
void svd_rule(RuleCall& r) {
  const Tensor& s = r.output(0);
  const Tensor& u = r.output(1);
  const Tensor& vh = r.output(2);
  const Tensor& gu = r.grad(1);
  if (u.numel() == 0) return;
  Tensor left;
  if (r.grad(0).defined()) left = u * unsqueeze(r.grad(0), -2);
  if (gu.defined() || r.grad(2).defined()) {
    const DType dtype = r.attrs().dtype;
    const Tensor j = gu.defined() ? turning(u, gu) : zeros_like(vh);
    const Tensor k =
        r.grad(2).defined() ? turning(adjoint(vh), adjoint(r.grad(2))) : zeros_like(vh);
    Tensor inverse_sums = unless_vanishing(unsqueeze(s, -2) + unsqueeze(s, -1), s, dtype);
    if (!is_complex(u.dtype())) inverse_sums = where(on_diagonal(vh), 0, inverse_sums);
    add_term(left, matmul(u, ((j + k) * inverse_gaps(s, dtype) + (j - k) * inverse_sums) / 2));
    if (gu.defined() && u.size(-2) > u.size(-1))
      left = left + (gu - matmul(u, matmul(adjoint(u), gu))) *
                        unless_vanishing(unsqueeze(s, -2), s, dtype);
  }
  r.give(0, matmul(left, vh));
}

Specs check_qr(Inputs in, const Attrs& attrs) {
  Specs specs = check_svd(in, attrs);
  specs.erase(0);
  return specs;
}

// (g_Q + Q Φ) R⁻ᴴ, where Φ is the Hermitian matrix with the upper triangle of g_R Rᴴ - Qᴴ g_Q.
void qr_rule(RuleCall& r) {
  const Tensor& q = r.output(0);
  const Tensor& upper = r.output(1);
  if (q.numel() == 0) return;
  Tensor inner;
  if (r.grad(1).defined()) inner = matmul(triu(r.grad(1)), adjoint(upper));
  if (r.grad(0).defined()) add_term(inner, -matmul(adjoint(q), r.grad(0)));
  inner = triu(inner) * where(on_diagonal(inner), 0.5, 1.0);
  Tensor left = matmul(q, inner + adjoint(inner));
  add_term(left, r.grad(0));
  // A column that depends on those before it leaves only rounding on the diagonal.
  const Tensor sizes = abs(as_constant(upper));
  const Tensor least = amax(sizes, -2, {.keepdim = true}) *
                       (4 * epsilon(compute_type(r.attrs().dtype)) * std::sqrt(q.size(-1)));
  const Tensor divisor =
      upper * where(logical_and(on_diagonal(upper), sizes <= least), NAN, ones_like(sizes));
  r.give(0, solve_triangular(adjoint(divisor), left, {.upper = false, .left = false}));
}

Tensor hermitian_from(const Tensor& a, Triangle triangle) {
  Tensor wide = wide_matrices(a);
  require_square(a.shape());
  if (triangle == Triangle::kBoth) return wide;
  const Tensor strict = triangle == Triangle::kLower ? tril(wide, {-1}) : triu(wide, {1});
  return where(on_diagonal(wide), real(wide), strict + adjoint(strict));
}

// The row of factors that make the largest element of each column real and positive. A result then
// has no freedom left, and so has a derivative.
Tensor phases_for(const Tensor& vectors) {
  if (vectors.numel() == 0) return ones({1, 1}, {vectors.dtype(), vectors.device()});
  const Tensor source = is_complex(vectors.dtype()) ? vectors : as_constant(vectors);
  const Tensor largest =
      gather(source, -2, argmax(abs(as_constant(vectors)), -2, {.keepdim = true}));
  return conj(largest) / abs(largest);
}

// Orthonormal columns, with more that make them square. Those come from fixed columns without a
// pattern, and so are a smooth function of the first ones.
Tensor completed(const Tensor& q) {
  const int64_t m = q.size(-2);
  const int64_t k = q.size(-1);
  if (k == m) return q;
  const Tensor numbers = arange(1, m * (m - k) + 1, {kFloat64, q.device()});
  const Tensor fixed = reshape(sin(numbers * sqrt(numbers) * std::numbers::e), {m, m - k});
  const Tensor square = cat({q, in_batch(batch_shape(q.shape()), fixed)}, -1);
  return cat({q, slice(call(op<"qr">(), {square}, {.dtype = kFloat64}), -1, k, m)}, -1);
}

Tensor tall(const Tensor& a) { return a.size(-2) < a.size(-1) ? adjoint(a) : a; }

// Values need their vectors only for a derivative. A graph's function may be differentiated later.
Tensor values_of(const Op& decomposition, const Tensor& a, DType dtype) {
  Attrs attrs{.dtype = dtype};
  if (!would_record({a}) && capture() == nullptr) attrs.wanted = kOnlyValues;
  return cast(call(decomposition, {a}, attrs), real_type(dtype));
}

Tensor finished(const Tensor& x, DType dtype) { return contiguous(cast(x, dtype)); }

EighOptions eigh_options(const std::optional<std::string>& uplo) {
  return {uplo ? choice<Triangle>("UPLO", *uplo, {{"L", Triangle::kLower}, {"U", Triangle::kUpper}})
               : Triangle::kBoth};
}

Primitive decomposing(decltype(Primitive::check) check, void (*rule)(RuleCall&)) {
  return {.check = check,
          .saves = save_output,
          .backward = rule,
          .batch = batch_along,
          .reach = reach_by_matrix};
}

}  // namespace

Eigenpairs eigh(const Tensor& a, const EighOptions& options) {
  const CallScope scope("eigh");
  const Tensors found =
      call_all(op<"eigh">(), {hermitian_from(a, options.triangle)}, {.dtype = a.dtype()});
  return {cast(found[0], real_type(a.dtype())), cast(found[1] * phases_for(found[1]), a.dtype())};
}

Tensor eigvalsh(const Tensor& a, const EighOptions& options) {
  const CallScope scope("eigvalsh");
  return values_of(op<"eigh">(), hermitian_from(a, options.triangle), a.dtype());
}

SvdFactors detail::thin_svd(const Tensor& a, DType dtype) {
  const Tensors found = call_all(op<"svd">(), {tall(a)}, {.dtype = dtype});
  if (a.size(-2) < a.size(-1)) return {adjoint(found[2]), found[0], adjoint(found[1])};
  return {found[1], found[0], found[2]};
}

SvdFactors svd(const Tensor& a, const SvdOptions& options) {
  const CallScope scope("svd");
  const SvdFactors thin = thin_svd(wide_matrices(a), a.dtype());
  const Tensor phases = phases_for(thin.u);
  const auto vectors = [&](const Tensor& columns) {
    return options.full_matrices ? completed(columns * phases) : columns * phases;
  };
  return {finished(vectors(thin.u), a.dtype()), cast(thin.s, real_type(a.dtype())),
          finished(adjoint(vectors(adjoint(thin.vh))), a.dtype())};
}

Tensor svdvals(const Tensor& a) {
  const CallScope scope("svdvals");
  return values_of(op<"svd">(), tall(wide_matrices(a)), a.dtype());
}

// The columns beyond a square take no part in Q.
QrFactors qr(const Tensor& a, const QrOptions& options) {
  const CallScope scope("qr");
  const Tensor wide = wide_matrices(a);
  const int64_t m = a.size(-2);
  const int64_t n = a.size(-1);
  const Tensors found = call_all(op<"qr">(), {slice(wide, -1, 0, m)}, {.dtype = a.dtype()});
  Tensor q = found[0];
  Tensor r = found[1];
  if (n > m) r = cat({r, matmul(adjoint(q), slice(wide, -1, m, n))}, -1);
  if (m > n && options.mode == QrMode::kComplete) {
    q = completed(q);
    r = pad(r, {0, 0, 0, m - n});
  }
  return {cast(q, a.dtype()), cast(r, a.dtype())};
}

Ops detail::decomposition_ops() {
  using Uplo = std::optional<std::string>;
  const Invoke pairs = bind([](const Tensor& a, const Uplo& uplo) {
    const auto [values, vectors] = eigh(a, eigh_options(uplo));
    return Argument::List{values, vectors};
  });
  const Invoke values =
      bind([](const Tensor& a, const Uplo& uplo) { return eigvalsh(a, eigh_options(uplo)); });
  const Invoke three = bind([](const Tensor& a, bool full_matrices) {
    const auto [u, s, vh] = svd(a, {full_matrices});
    return Argument::List{u, s, vh};
  });
  const Invoke two = bind([](const Tensor& a, const std::string& mode) {
    const auto [q, r] =
        qr(a, {choice<QrMode>("mode", mode,
                              {{"reduced", QrMode::kReduced}, {"complete", QrMode::kComplete}})});
    return Argument::List{q, r};
  });
  return {
      {"eigh",
       {"a, UPLO=None", pairs},
       kRefusing | kOnHost,
       kInexact,
       decomposing(check_eigh, eigh_rule)},
      {"eigvalsh", {"a, UPLO=None", values}, kOnHost, kInexact},
      {"svd",
       {"a, full_matrices=True", three},
       kRefusing | kOnHost,
       kInexact,
       decomposing(check_svd, svd_rule)},
      {"svdvals", {"a", bind<svdvals>()}, kOnHost, kInexact},
      {"qr", {"a, mode=\"reduced\"", two}, kOnHost, kInexact, decomposing(check_qr, qr_rule)},
  };
}

}  // namespace twingrad
