// Elementwise ops of two operands, apart from division. No rule undoes broadcasting or promotion:
// the engine does.
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"
#include "twingrad/composite/unary.h"

namespace twingrad::detail {
namespace {

void add_rule(RuleCall& r) {
  r.give(0, r.grad());
  r.give(1, r.take_grad());
}

void sub_rule(RuleCall& r) {
  r.give(0, r.grad());
  if (r.wants(1)) r.give(1, -r.grad());
}

void mul_rule(RuleCall& r) {
  if (r.wants(0))
    r.give(0, call_over(r.op(), r.wants(1) ? r.grad() : r.take_grad(), conj(r.input(1))));
  if (r.wants(1)) r.give(1, call_over(r.op(), r.take_grad(), conj(r.input(0))));
}

// a + alpha b.
void add_scaled_rule(RuleCall& r) {
  r.give(0, r.grad());
  if (r.wants(1)) r.give(1, r.grad() * conj(r.input(2)));
  if (r.wants(2)) r.give(2, r.grad() * conj(r.input(1)));
}

void remainder_rule(RuleCall& r) {
  r.give(0, r.grad());
  if (r.wants(1)) r.give(1, -r.grad() * div(r.input(0), r.input(1), {Rounding::kFloor}));
}

// A saved C++ number as a tensor of the cotangent's precision, for a rule that computes with it.
Tensor typed_input(const RuleCall& r, std::size_t i) {
  return cast_beside(r.input(i), compute_type(r.grad().dtype()), r.grad());
}

// b a^(b-1). Where b is 0, the power 0^-1 would turn the zero into NaN, at this order or the next.
Tensor slope_in_base(const Tensor& a, const Tensor& exponent) {
  if (array_of(exponent).is_weak()) {
    const Scalar b = number_in(array_of(exponent));
    if (b.complex() == 0.0) return {};
    return b * pow(a, is_complex(b.dtype()) ? Scalar(b.complex() - 1.0) : Scalar(b.real() - 1));
  }
  const Tensor b = widened(exponent);
  const Tensor flat = would_record({b}) ? logical_and(b == 0, a == 0) : b == 0;
  return b * pow(a, where(flat, 0, b - 1));
}

// a^b log a, which tends to 0 at a = 0 for b > 0.
Tensor slope_in_exponent(const Tensor& a, const Tensor& b) {
  const Tensor vanishes = logical_and(a == 0, real(b) >= 0);
  const Tensor safe = where(vanishes, 1, a);
  return pow(safe, b) * log(safe);
}

void pow_rule(RuleCall& r) {
  const Tensor a = typed_input(r, 0);
  if (r.wants(0)) {
    const Tensor slope = slope_in_base(a, r.input(1));
    if (slope.defined()) r.give(0, r.grad() * conj(slope));
  }
  if (r.wants(1)) r.give(1, r.grad() * conj(slope_in_exponent(a, widened(r.input(1)))));
}

// `loses(a, b)` marks where a is not the result. With a NaN, neither loses.
template <Tensor (*Loses)(const Operand&, const Operand&)>
void extremum_rule(RuleCall& r) {
  const Tensor& a = r.input(0);
  const Tensor& b = r.input(1);
  const Tensor share = where(a == b, r.grad() / 2, r.grad());
  if (r.wants(0)) r.give(0, where(Loses(a, b), 0, share));
  if (r.wants(1)) r.give(1, where(Loses(b, a), 0, share));
}

// (x, -y) / (x² + y²), with both scaled by the larger so that the squares stay in range.
void atan2_rule(RuleCall& r) {
  const Tensor larger = detach(maximum(abs(typed_input(r, 0)), abs(typed_input(r, 1))));
  const Tensor at_origin = larger == 0;
  const Tensor scale = where(at_origin, 1, larger);
  const Tensor y = typed_input(r, 0) / scale;
  const Tensor x = typed_input(r, 1) / scale;
  const Tensor common = where(at_origin, 0, r.grad()) / where(at_origin, 1, square(x) + square(y));
  if (r.wants(0)) r.give(0, common * x / scale);
  if (r.wants(1)) r.give(1, -common * y / scale);
}

// Equal infinities have no gap. Like logsumexp of only -inf, two -inf have derivatives 0.
void logaddexp_rule(RuleCall& r) {
  const Tensor a = typed_input(r, 0);
  const Tensor b = typed_input(r, 1);
  const Tensor same_infinity = logical_and(a == b, isinf(a));
  const Tensor gap = where(same_infinity, 0, a) - where(same_infinity, 0, b);
  const Tensor g = where(logical_and(same_infinity, a < 0), 0, r.grad());
  if (r.wants(0)) r.give(0, g * sigmoid(gap));
  if (r.wants(1)) r.give(1, g * sigmoid(-gap));
}

Specs check_complex(Inputs in, const Attrs& attrs) {
  Specs specs = check_elementwise(in, attrs);
  specs[0].dtype = complex_type(specs[0].dtype);
  return specs;
}

void complex_rule(RuleCall& r) {
  if (r.wants(0)) r.give(0, real(r.grad()));
  if (r.wants(1)) r.give(1, imag(r.grad()));
}

// A selection, because a multiplied mask would turn inf into NaN.
void where_rule(RuleCall& r) {
  if (r.wants(1)) r.give(1, where(r.input(0), r.grad(), 0));
  if (r.wants(2)) r.give(2, where(r.input(0), 0, r.grad()));
}

Tensor add_times(const Operand& a, const Operand& b, const Scalar& alpha) {
  return add(a, b, {alpha});
}

Tensor sub_times(const Operand& a, const Operand& b, const Scalar& alpha) {
  return sub(a, b, {alpha});
}

}  // namespace

Ops arithmetic_ops() {
  return {
      elementwise(
          "add", {"a, b, alpha=1", bind<add_times>(), sparse_forms::add}, kAnyType,
          {.backward = add_rule, .cost = Cost::kTrivial, .neutral = -0.0, .opposite = op<"sub">},
          kCommutative),
      elementwise(
          "sub", {"a, b, alpha=1", bind<sub_times>(), sparse_forms::sub}, kNumbers,
          {.backward = sub_rule, .cost = Cost::kTrivial, .neutral = 0.0, .opposite = op<"add">}),
      elementwise(
          "add_scaled", {"a, b, alpha", invoke_directly}, kNumbers,
          {.saves = [](InputMask required) { return save_other_factor(required >> 1) << 1; },
           .backward = add_scaled_rule}),
      elementwise("mul", {"a, b", bind<mul>(), sparse_forms::mul}, kAnyType,
                  {.saves = save_other_factor,
                   .backward = mul_rule,
                   .cost = Cost::kTrivial,
                   .neutral = 1.0},
                  kCommutative),
      elementwise("remainder", {"a, b", bind<remainder>()}, kReals,
                  {.saves =
                       [](InputMask required) {
                         return (required & input_bit(1)) != 0 ? save_inputs(0) : 0;
                       },
                   .backward = remainder_rule},
                  kRefusing),
      elementwise("pow", {"base, exponent", bind<pow>(), sparse_forms::pow}, kNumbers,
                  {.saves = save_inputs, .backward = pow_rule}),
      elementwise("maximum", {"a, b", bind<maximum>()}, kOrdered,
                  {.saves = save_inputs, .backward = extremum_rule<lt>}, kExact),
      elementwise("minimum", {"a, b", bind<minimum>()}, kOrdered,
                  {.saves = save_inputs, .backward = extremum_rule<gt>}, kExact),
      elementwise("atan2", {"y, x", bind<atan2>()}, kFloats,
                  {.saves = save_inputs, .backward = atan2_rule}),
      elementwise("logaddexp", {"a, b", bind<logaddexp>()}, kFloats,
                  {.saves = save_inputs, .backward = logaddexp_rule}),
      {.name = "complex",
       .function = {"real, imag", bind<complex>()},
       .traits = kElementwise,
       .dtypes = kFloats,
       .primitive = {.check = check_complex, .backward = complex_rule}},
      elementwise("where", {"condition, a, b", bind<where>()}, kAnyType,
                  {.saves = save_first_input, .backward = where_rule}, kConditional | kExact),
      predicate("eq", "a, b", bind<eq>(), kAnyType),
      predicate("ne", "a, b", bind<ne>(), kAnyType),
      predicate("lt", "a, b", bind<lt>(), kOrdered),
      predicate("le", "a, b", bind<le>(), kOrdered),
      {.name = "gt", .function = {"a, b", bind<gt>()}, .dtypes = kOrdered},
      {.name = "ge", .function = {"a, b", bind<ge>()}, .dtypes = kOrdered},
      {.name = "logical_and", .function = {"a, b", bind<logical_and>()}},
      {.name = "logical_or", .function = {"a, b", bind<logical_or>()}},
  };
}

}  // namespace twingrad::detail
