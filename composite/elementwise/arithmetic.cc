// Elementwise ops of two operands, apart from division and powers. No rule undoes broadcasting or
// promotion: the engine does.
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
  const Op& times = op<"chain_mul">();
  const auto give = [&](std::size_t i, const Tensor& slope) {
    const bool is_last = i == 1 || !r.wants(1);
    r.give(i, is_last ? call_over(times, r.take_grad(), slope) : call(times, {r.grad(), slope}));
  };
  for (const std::size_t i : {0, 1}) {
    if (!r.wants(i)) continue;
    const Tensor& other = r.input(1 - i);
    is_complex(array_of(other).dtype()) ? give(i, conj(other)) : give(i, other);
  }
}

// a + alpha b.
void add_scaled_rule(RuleCall& r) {
  r.give(0, r.grad());
  if (r.wants(1)) r.give(1, chain_mul(r.grad(), conj(r.input(2))));
  if (r.wants(2)) r.give(2, chain_mul(r.grad(), conj(r.input(1))));
}

void remainder_rule(RuleCall& r) {
  r.give(0, r.grad());
  if (r.wants(1)) r.give(1, chain_mul(-r.grad(), div(r.input(0), r.input(1), {Rounding::kFloor})));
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

// (x, -y) / (x² + y²), with both scaled by the larger so that the squares stay in range. It is 0 at
// the origin, and at infinity.
void atan2_rule(RuleCall& r) {
  const Tensor larger = as_constant(maximum(abs(typed_input(r, 0)), abs(typed_input(r, 1))));
  const Tensor is_flat = logical_or(larger == 0, isinf(larger));
  const Tensor scale = where(is_flat, 1, larger);
  const Tensor y = where(is_flat, 1, typed_input(r, 0)) / scale;
  const Tensor x = where(is_flat, 1, typed_input(r, 1)) / scale;
  const Tensor common = chain_div(where(is_flat, 0, r.grad()), square(x) + square(y));
  if (r.wants(0)) r.give(0, chain_div(chain_mul(common, x), scale));
  if (r.wants(1)) r.give(1, chain_div(chain_mul(-common, y), scale));
}

// Equal infinities have no gap. Like logsumexp of only -inf, two -inf have derivatives 0.
void logaddexp_rule(RuleCall& r) {
  const Tensor a = typed_input(r, 0);
  const Tensor b = typed_input(r, 1);
  const Tensor same_infinity = logical_and(a == b, isinf(a));
  const Tensor gap = where(same_infinity, 0, a) - where(same_infinity, 0, b);
  const Tensor g = where(logical_and(same_infinity, a < 0), 0, r.grad());
  if (r.wants(0)) r.give(0, chain_mul(g, sigmoid(gap)));
  if (r.wants(1)) r.give(1, chain_mul(g, sigmoid(-gap)));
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

// A fixed mask keeps each branch to its own elements.
Blocks where_reach(const ReachCall& r) {
  const Tensor& condition = r.indices[0];
  if (!condition.defined()) return reach_in_place(r);
  return {.of_output = where(condition == (r.input == 1), numbered(r.input_shape()), 0)};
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
      elementwise("add", {"a, b, alpha=1", bind<add_times>(), sparse_forms::add}, kAnyType,
                  {.backward = add_rule,
                   .cost = Cost::kTrivial,
                   .neutral = -0.0,
                   .opposite = op<"sub">,
                   .proportional = 0b11},
                  kCommutative),
      elementwise("sub", {"a, b, alpha=1", bind<sub_times>(), sparse_forms::sub}, kNumbers,
                  {.backward = sub_rule,
                   .cost = Cost::kTrivial,
                   .neutral = 0.0,
                   .opposite = op<"add">,
                   .proportional = 0b11}),
      building_block(elementwise(
          "add_scaled", {"a, b, alpha", invoke_directly}, kNumbers,
          {.saves = [](InputMask required) { return save_other_factor(required >> 1) << 1; },
           .backward = add_scaled_rule})),
      elementwise("mul", {"a, b", bind<mul>(), sparse_forms::mul}, kAnyType,
                  {.saves = save_other_factor,
                   .backward = mul_rule,
                   .cost = Cost::kTrivial,
                   .neutral = 1.0,
                   .proportional = 0b11},
                  kCommutative | kBilinear),
      elementwise("remainder", {"a, b", bind<remainder>()}, kReals,
                  {.saves =
                       [](InputMask required) {
                         return (required & input_bit(1)) != 0 ? save_inputs(0) : 0;
                       },
                   .backward = remainder_rule},
                  kRefusing),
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
                  {.saves = save_first_input,
                   .backward = where_rule,
                   .reach = where_reach,
                   .proportional = 0b110},
                  kConditional | kExact),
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
