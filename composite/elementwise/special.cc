#include "twingrad/composite/elementwise/special.h"

#include <numbers>

#include "twingrad/composite/family.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// Derivative `order` + 1 of log |Γ|.
Tensor gamma_derivative(const char* name, int64_t order, const Tensor& x) {
  return rounding_once(name, x, [&](const Tensor& t) {
    return call(op<"polygamma">(), {in_widest(t)}, {.size = order});
  });
}

void polygamma_rule(RuleCall& r) {
  r.give(0, chain_mul(r.grad(), call(r.op(), {r.input(0)}, {.size = r.attrs().size + 1})));
}

void erfinv_rule(RuleCall& r) {
  r.give(0, chain_mul(r.grad(), exp(square(r.output())) / (2 * std::numbers::inv_sqrtpi)));
}

// Far to the left, where erfc underflows, Φ(-t) is φ(t) / (t + 1 / (t + 2 / (t + ...))).
Tensor wide_log_ndtr(const Tensor& x) {
  constexpr int kDepth = 20;
  const Tensor is_far = x < -8;
  const Tensor t = where(is_far, -x, 8);
  Tensor fraction = t;
  for (int k = kDepth; k > 0; --k) fraction = t + k / fraction;
  const Tensor far = -(t / 2) * t - log(fraction) - std::log(2 * std::numbers::pi) / 2;
  const Tensor tail = erfc(where(x > 0, x, -x) / std::numbers::sqrt2) / 2;
  return where(is_far, far, where(x > 0, log1p(-tail), log(tail)));
}

Primitive by_element(InputMask (*saves)(InputMask), void (*backward)(RuleCall&)) {
  return {.check = check_alike,
          .saves = saves,
          .backward = backward,
          .batch = batch_in_front,
          .reach = reach_in_place};
}

}  // namespace

Tensor lgamma(const Tensor& x) { return gamma_derivative("lgamma", -1, x); }
Tensor digamma(const Tensor& x) { return gamma_derivative("digamma", 0, x); }

Tensor polygamma(int64_t n, const Tensor& x) {
  const CallScope scope("polygamma");
  constexpr int64_t kHighest = 160;  // n! and a few more orders still fit float64.
  if (n < 0 || n > kHighest)
    fail(ErrorCode::kInvalidArgument, "n must lie in [0, ", kHighest, "], got ", n);
  return gamma_derivative("polygamma", n, x);
}

Tensor erfinv(const Tensor& x) {
  return rounding_once("erfinv", x,
                       [](const Tensor& t) { return call(op<"erfinv">(), {in_widest(t)}); });
}

Tensor log_ndtr(const Tensor& x) {
  return rounding_once("log_ndtr", x, [](const Tensor& t) { return wide_log_ndtr(in_widest(t)); });
}

Ops detail::special_ops() {
  return {
      {"lgamma", {"x", bind<lgamma>()}, kOnHost, kFloats},
      {"digamma", {"x", bind<digamma>()}, kOnHost, kFloats},
      {"polygamma",
       {"n, x", bind<polygamma>()},
       kOnHost,
       kFloats,
       by_element(save_inputs, polygamma_rule)},
      {"erfinv", {"x", bind<erfinv>()}, kOnHost, kFloats, by_element(save_output, erfinv_rule)},
      {.name = "log_ndtr", .function = {"x", bind<log_ndtr>()}, .dtypes = kFloats},
  };
}

}  // namespace twingrad
