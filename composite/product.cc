// Scans and products, exact at zeros at every order. "Before", "next" and "first" follow the
// direction of the scan.
#include "twingrad/composite/product.h"

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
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

// λ[i] = w[i] + conj(a[i+1]) λ[i+1], which starts again just before each start. `chain_scan` is
// `linear_scan` with the product of `chain_both`.
Tensor adjoint_scan(const Tensor& a, const Tensor& w, const Attrs& scan,
                    const Tensor& starts = {}) {
  return call(op<"chain_scan">(),
              {conj(next(a, scan)), w, starts.defined() ? next(starts, scan) : starts},
              {.dim = scan.dim, .reverse = !scan.reverse});
}

template <Tensor (*Times)(const Tensor&, const Tensor&)>
void scan_rule(RuleCall& r) {
  const Tensor& starts = r.input(2);
  const Tensor lambda = adjoint_scan(r.input(0), r.grad(), r.attrs(), starts);
  if (r.wants(0)) {
    // Step i + 1 multiplies h[i]. Where a run starts there is no such step, and the cotangent is 0.
    const Tensor used = starts.defined() ? where(starts, 0, lambda) : lambda;
    r.give(0, prev(Times(next(used, r.attrs()), conj(r.output())), r.attrs()));
  }
  r.give(1, lambda);
}

template <Tensor (*Times)(const Tensor&, const Tensor&)>
Primitive scan_primitive() {
  return {
      .optional = input_bit(2),
      .check =
          [](Inputs in, const Attrs& attrs) {
            return check_alike({in[0], in[1]}, attrs);
          },
      .saves = [](InputMask required) { return save_for_linear_system(required) | input_bit(2); },
      .backward = scan_rule<Times>,
      .batch = batch_along,
      .reach = reach_along_dim};
}

// The two factors may leave the range where their product does not, hence the widest dtype.
Tensors cumprod_grad_composite(Inputs in, const Attrs& attrs) {
  const Tensor g = in_widest(in[0]);
  const Tensor x = in_widest(in[1]);
  const Tensor before = cumprod(x, attrs.dim, {.exclusive = true, .reverse = attrs.reverse});
  return {chain_both(adjoint_scan(x, attrs.exclusive ? next(g, attrs) : g, attrs), conj(before))};
}

// g times the product of all the other elements.
Tensors prod_grad_composite(Inputs in, const Attrs& attrs) {
  const Tensor x = in_widest(in[1]);
  const Tensor before = cumprod(x, attrs.dim, {.exclusive = true});
  const Tensor after = cumprod(x, attrs.dim, {.exclusive = true, .reverse = true});
  return {chain_mul(in[0], conj(before * after))};
}

int64_t existing_dim(const Tensor& x, int64_t dim) {
  x.size(dim);  // Refuses a 0-d tensor.
  return wrap_dim(dim, x.dim());
}

// The two ops below take (x, optional starts, directions...), and `cumprod_slope_grad` then g.
Tensor along(const Op& slope, const Tensor& x, const Tensor& starts,
             const std::vector<Tensor>& others, const Attrs& scan) {
  std::vector<Tensor> inputs{x, starts};
  inputs.insert(inputs.end(), others.begin(), others.end());
  return call(slope, borrow_all(inputs), scan);
}

Specs check_slope(Inputs in, const Attrs& /*attrs*/) {
  constexpr std::size_t kMostInputs = 24;  // Each direction doubles the work.
  if (in.size() > kMostInputs) fail(ErrorCode::kInvalidArgument, "the order is too high");
  for (std::size_t i = 2; i < in.size(); ++i)
    require_like("each other input", in[i], in[0].shape(), in[0].dtype());
  return one_output(in[0].shape(), in[0].dtype());
}

// A derivative is symmetric in its directions, and the cotangent of a gradient is one more.
template <bool IsGrad>
void slope_rule(RuleCall& r) {
  const std::size_t end = r.input_count() - (IsGrad ? 1 : 0);
  for (std::size_t i = 0; i < r.input_count(); ++i) {
    if (!r.wants(i)) continue;
    std::vector<Tensor> others;
    for (std::size_t k = 2; k < end; ++k) {
      if (k != i) others.push_back(r.input(k));
    }
    others.push_back(r.grad());
    if (IsGrad && i != end) others.push_back(r.input(end));
    const Op& slope = i == end ? op<"cumprod_slope">() : op<"cumprod_slope_grad">();
    r.give(i, along(slope, r.input(0), r.input(1), others, r.attrs()));
  }
}

template <bool IsGrad>
Op slope_row(const char* name, const char* signature) {
  return {
      .name = name,
      .function = {signature, bind([](const Tensor& x, const std::vector<Tensor>& others,
                                      int64_t dim, bool exclusive, bool reverse) {
                     if (others.empty()) fail(ErrorCode::kInvalidArgument, "the list is empty");
                     return along(
                         IsGrad ? op<"cumprod_slope_grad">() : op<"cumprod_slope">(), x, {}, others,
                         {.dim = existing_dim(x, dim), .exclusive = exclusive, .reverse = reverse});
                   })},
      .traits = kOnHost,
      .dtypes = kInexact,
      .primitive = {.optional = input_bit(1),
                    .check = check_slope,
                    .saves = save_inputs,
                    .backward = slope_rule<IsGrad>,
                    .batch = batch_along,
                    .reach = reach_along_dim}};
}

void cumprod_grad_rule(RuleCall& r) {
  const RunningProduct product{r.input(1), {}, r.attrs()};
  if (r.wants(0)) r.give(0, product.slope(r.grad()));
  if (r.wants(1)) r.give(1, product.slope_grad(r.grad(), r.input(0)));
}

// A product is the last of the running ones.
void prod_grad_rule(RuleCall& r) {
  const int64_t dim = r.attrs().dim;
  const RunningProduct product{r.input(1), {}, {.dim = dim}};
  const int64_t last = product.x.size(dim) - 1;
  if (last < 0) return;
  if (r.wants(0)) r.give(0, narrow(product.slope(r.grad()), dim, last, 1));
  if (!r.wants(1)) return;
  const Tensor g = call(op<"unslice">(), {r.input(0)},
                        {.shape = product.x.shape(), .windows = {{dim, last, 1}}});
  r.give(1, product.slope_grad(r.grad(), g));
}

Specs check_prod_grad(Inputs in, const Attrs& attrs) {
  require_like("g", in[0], reduced_shape(in[1].shape(), attrs.dim, true), in[1].dtype());
  return one_output(in[1].shape(), in[1].dtype());
}

template <Tensor (*Scan)(const Tensor&, int64_t, const ScanOptions&)>
Tensor scan_with(const Tensor& x, int64_t dim, bool exclusive, bool reverse, MaybeDType dtype) {
  return Scan(x, dim, {exclusive, reverse, dtype});
}

Tensor cumprod_grad(const Tensor& g, const Tensor& x, int64_t dim, bool exclusive, bool reverse) {
  return call(op<"cumprod_grad">(), {g, x},
              {.dim = existing_dim(x, dim), .exclusive = exclusive, .reverse = reverse});
}

Tensor prod_grad(const Tensor& g, const Tensor& x, int64_t dim) {
  return call(op<"prod_grad">(), {g, x}, {.dim = existing_dim(x, dim)});
}

}  // namespace

Tensor restarting_scan(const Tensor& a, const Tensor& b, const Tensor& starts, const Attrs& attrs) {
  return call(op<"linear_scan">(), {a, b, starts}, attrs);
}

Tensor RunningProduct::slope(const Tensor& v) const {
  return along(op<"cumprod_slope">(), x, starts, {v}, scan);
}

Tensor RunningProduct::slope_grad(const Tensor& v, const Tensor& g) const {
  return along(op<"cumprod_slope_grad">(), x, starts, {v, g}, scan);
}

Ops product_ops() {
  return {
      {.name = "cumsum",
       .function = {"x, dim, exclusive=False, reverse=False, dtype=None",
                    bind<scan_with<cumsum>>()},
       .traits = kSumming,
       .primitive = {.check = check_alike,
                     .backward =
                         [](RuleCall& r) { r.give(0, sum_over_later(r.grad(), r.attrs())); },
                     .forward = same_op,
                     .batch = batch_along,
                     .reach = reach_along_dim}},
      {.name = "cumprod",
       .function = {"x, dim, exclusive=False, reverse=False, dtype=None",
                    bind<scan_with<cumprod>>()},
       .primitive = {.check = check_alike,
                     .saves = save_inputs,
                     .backward =
                         [](RuleCall& r) {
                           r.give(0, call(op<"cumprod_grad">(), {r.grad(), r.input(0)}, r.attrs()));
                         },
                     .batch = batch_along,
                     .reach = reach_along_dim}},
      {.name = "cumprod_grad",
       .function = {"g, x, dim, exclusive=False, reverse=False", bind<cumprod_grad>()},
       .traits = kBackward,
       .dtypes = kInexact,
       .primitive = {.check = check_alike,
                     .composite = cumprod_grad_composite,
                     .saves = save_inputs,
                     .backward = cumprod_grad_rule,
                     .batch = batch_along,
                     .reach = reach_along_dim}},
      building_block(
          slope_row<false>("cumprod_slope", "x, directions, dim, exclusive=False, reverse=False")),
      building_block(slope_row<true>("cumprod_slope_grad",
                                     "x, directions_and_g, dim, exclusive=False, reverse=False")),
      {.name = "linear_scan",
       .function = {"a, b, dim, reverse=False",
                    bind([](const Tensor& a, const Tensor& b, int64_t dim, bool reverse) {
                      return linear_scan(a, b, dim, {reverse});
                    })},
       .primitive = scan_primitive<chain_mul>()},
      building_block(
          {.name = "chain_scan",
           .function =
               {"a, b, dim", bind([](const Tensor& a, const Tensor& b, int64_t dim) {
                  return call(op<"chain_scan">(), {a, b, Tensor()}, {.dim = existing_dim(a, dim)});
                })},
           .dtypes = kInexact,
           .primitive = scan_primitive<chain_both>()}),
      {.name = "prod",
       .function = {kTypedReduction, bind<reduce_in<prod>>()},
       .primitive = {.check = check_reshaping,
                     .saves = save_inputs,
                     .backward =
                         [](RuleCall& r) {
                           r.give(0, prod_grad(r.grad(), r.input(0), r.attrs().dim));
                         },
                     .batch = batch_along,
                     .reach = reach_along_dim}},
      {.name = "prod_grad",
       .function = {"g, x, dim", bind<prod_grad>()},
       .traits = kBackward,
       .dtypes = kInexact,
       .primitive = {.check = check_prod_grad,
                     .composite = prod_grad_composite,
                     .saves = save_inputs,
                     .backward = prod_grad_rule,
                     .batch = batch_along,
                     .reach = reach_along_dim}},
  };
}

}  // namespace twingrad::detail
