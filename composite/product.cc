// Scans and products, exact at zeros at every order. "Before", "next" and "first" follow the
// direction of the scan.
#include "twingrad/composite/product.h"

#include "twingrad/composite/family.h"
#include "twingrad/composite/statistics.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// Element i is x[i + by] for `by` of 1 or -1, and 0 past the end.
Tensor shifted(const Tensor& x, int64_t dim, int64_t by) {
  const int64_t kept = x.size(dim) - 1;
  if (kept < 0) return x;
  const int64_t from = by > 0 ? 1 : 0;
  return call(op<"unslice">(), {slice(x, dim, from, from + kept)},
              {.shape = x.shape(), .windows = {{dim, 1 - from, kept}}});
}

Tensor next(const Tensor& x, const Attrs& scan) {
  return shifted(x, scan.dim, scan.reverse ? -1 : 1);
}
Tensor prev(const Tensor& x, const Attrs& scan) {
  return shifted(x, scan.dim, scan.reverse ? 1 : -1);
}

// The adjoint of cumsum: for each position, the sum over the results that it takes part in.
Tensor sum_over_later(const Tensor& x, const Attrs& scan) {
  return cumsum(x, scan.dim, {.exclusive = scan.exclusive, .reverse = !scan.reverse});
}

// λ[i] = w[i] + conj(a[i+1]) λ[i+1], which starts again just before each start.
Tensor adjoint_scan(const Tensor& a, const Tensor& w, const Attrs& scan,
                    const Tensor& starts = {}) {
  return restarting_scan(conj(next(a, scan)), w, starts.defined() ? next(starts, scan) : starts,
                         {.dim = scan.dim, .reverse = !scan.reverse});
}

Tensor zeros_before(const Tensor& is_zero, const Attrs& scan) {
  return cumsum(is_zero, scan.dim, {.exclusive = true, .reverse = scan.reverse});
}

Tensor first_zero(const Tensor& is_zero, const Attrs& scan) {
  return 2 * zeros_before(is_zero, scan) + is_zero == 1;
}

void linear_scan_rule(RuleCall& r) {
  const Tensor& starts = r.input(2);
  const Tensor lambda = adjoint_scan(r.input(0), r.grad(), r.attrs(), starts);
  if (r.wants(0)) {
    // Both factors are masked, so that no inf in one run meets a zero from another at any order.
    const auto masked = [&](const Tensor& x) { return starts.defined() ? where(starts, 0, x) : x; };
    r.give(0, masked(lambda) * conj(masked(prev(r.output(), r.attrs()))));
  }
  r.give(1, lambda);
}

void cumprod_rule(RuleCall& r) {
  r.give(0, call(op<"cumprod_grad">(), {r.grad(), r.input(0), r.output()}, r.attrs()));
}

Tensors cumprod_grad_composite(Inputs in, const Attrs& attrs) {
  if (would_record(in)) return {cumprod_grad_recurrence(in[0], in[1], attrs)};
  return {cumprod_grad_masked(in[0], in[1], in[2], attrs)};
}

// The lines on which a running product, from either end, leaves the normal range. Each form then
// loses a different part of the gradient.
Tensor leaves_normal_range(Inputs in, const Attrs& scan) {
  const double smallest = smallest_normal(in[1].dtype());
  const Tensor g = abs(in[0]);
  const Tensor x = abs(in[1]);
  const Tensor is_zero = x == 0;
  const Tensor product = cumprod(where(is_zero, 1, x), scan.dim, {.reverse = scan.reverse});
  const Tensor term = g * (scan.exclusive ? product / where(is_zero, 1, x) : product);
  const Tensor before_second_zero = zeros_before(is_zero, scan) + is_zero < 2;
  const Tensor tiny = logical_or(product < smallest, logical_and(term < smallest, g != 0));
  const Tensor huge = logical_not(isfinite(term + adjoint_scan(x, g, scan)));
  return any(logical_or(logical_and(tiny, before_second_zero), huge), scan.dim, {.keepdim = true});
}

// g times the product of all the other elements.
Tensors prod_grad_composite(Inputs in, const Attrs& attrs) {
  const Tensor before = cumprod(in[1], attrs.dim, {.exclusive = true});
  const Tensor after = cumprod(in[1], attrs.dim, {.exclusive = true, .reverse = true});
  return {in[0] * conj(before * after)};
}

Specs check_prod_grad(Inputs in, const Attrs& attrs) {
  require_like("g", in[0], reduced_shape(in[1].shape(), attrs.dim, true), in[1].dtype());
  return one_output(in[1].shape(), in[1].dtype());
}

template <Tensor (*Scan)(const Tensor&, int64_t, const ScanOptions&)>
Tensor scan_with(const Tensor& x, int64_t dim, bool exclusive, bool reverse) {
  return Scan(x, dim, {exclusive, reverse});
}

int64_t existing_dim(const Tensor& x, int64_t dim) {
  x.size(dim);  // Refuses a 0-d tensor.
  return wrap_dim(dim, x.dim());
}

Tensor cumprod_grad(const Tensor& g, const Tensor& x, int64_t dim, bool exclusive, bool reverse) {
  return call(op<"cumprod_grad">(), {g, x, cumprod(x, dim, {exclusive, reverse})},
              {.dim = existing_dim(x, dim), .exclusive = exclusive, .reverse = reverse});
}

Tensor prod_grad(const Tensor& g, const Tensor& x, int64_t dim) {
  return call(op<"prod_grad">(), {g, x}, {.dim = existing_dim(x, dim)});
}

}  // namespace

Tensor restarting_scan(const Tensor& a, const Tensor& b, const Tensor& starts, const Attrs& attrs) {
  return call(op<"linear_scan">(), {a, b, starts}, attrs);
}

// Before the first zero, each later product can be divided by x. At it, the products are made again
// with 1 in its place. Past it, they are all 0 already.
Tensor cumprod_grad_masked(const Tensor& g, const Tensor& x, const Tensor& y, const Attrs& attrs) {
  const Tensor is_zero = x == 0;
  const Tensor is_first = first_zero(is_zero, attrs);
  const Tensor y_without_zero =
      cumprod(where(is_first, 1, x), attrs.dim, {attrs.exclusive, attrs.reverse});
  return where(is_first, sum_over_later(g * conj(y_without_zero), attrs),
               sum_over_later(g * conj(y), attrs) / conj(where(is_zero, 1, x)));
}

Tensor cumprod_grad_recurrence(const Tensor& g, const Tensor& x, const Attrs& attrs) {
  const Tensor before = cumprod(x, attrs.dim, {.exclusive = true, .reverse = attrs.reverse});
  return conj(before) * adjoint_scan(x, attrs.exclusive ? next(g, attrs) : g, attrs);
}

Ops product_ops() {
  return {
      {.name = "cumsum",
       .function = {"x, dim, exclusive=False, reverse=False", bind<scan_with<cumsum>>()},
       .primitive = {.check = check_alike,
                     .backward =
                         [](RuleCall& r) { r.give(0, sum_over_later(r.grad(), r.attrs())); }}},
      {.name = "cumprod",
       .function = {"x, dim, exclusive=False, reverse=False", bind<scan_with<cumprod>>()},
       .primitive = {.check = check_alike, .saves = save_everything, .backward = cumprod_rule}},
      {.name = "cumprod_grad",
       .function = {"g, x, dim, exclusive=False, reverse=False", bind<cumprod_grad>()},
       .traits = kBackward,
       .dtypes = kInexact,
       .primitive = {.check = check_alike,
                     .composite = cumprod_grad_composite,
                     .exempt = leaves_normal_range}},
      {.name = "linear_scan",
       .function = {"a, b, dim, reverse=False",
                    bind([](const Tensor& a, const Tensor& b, int64_t dim, bool reverse) {
                      return linear_scan(a, b, dim, {reverse});
                    })},
       .primitive = {
           .optional = input_bit(2),
           .check =
               [](Inputs in, const Attrs& attrs) {
                 return check_alike({in[0], in[1]}, attrs);
               },
           .saves =
               [](InputMask required) { return save_for_linear_system(required) | input_bit(2); },
           .backward = linear_scan_rule}},
      {.name = "prod",
       .function = {"x, dim=None, keepdim=False", bind<reduce_with<prod>>()},
       .primitive = {.check = check_reshaping,
                     .saves = save_inputs,
                     .backward =
                         [](RuleCall& r) {
                           r.give(0, prod_grad(r.grad(), r.input(0), r.attrs().dim));
                         }}},
      {.name = "prod_grad",
       .function = {"g, x, dim", bind<prod_grad>()},
       .traits = kBackward,
       .dtypes = kInexact,
       .primitive = {.check = check_prod_grad, .composite = prod_grad_composite}},
  };
}

}  // namespace twingrad::detail
