// The rules of the products in autograd/primitives/chain.h. The gradient for a slope is a product
// of two cotangents, so a zero keeps absorbing at every order.
#include "twingrad/composite/family.h"

namespace twingrad::detail {
namespace {

void chain_rule(RuleCall& r) {
  if (r.wants(1)) r.give(1, chain_both(r.grad(), conj(r.input(0))));
  if (r.wants(0)) r.give(0, call_over(r.op(), r.take_grad(), conj(r.input(1))));
}

void chain_div_rule(RuleCall& r) {
  const Tensor q = chain_div(r.grad(), conj(r.input(1)));
  if (r.wants(1)) r.give(1, chain_both(-q, conj(r.output())));
  r.give(0, q);
}

void chain_flat_rule(RuleCall& r) {
  if (r.wants(0))
    r.give(0, where(logical_and(isnan(r.input(0)), typed_input(r, 1) == 0), 0, r.grad()));
}

InputMask save_for_quotient(InputMask required) {
  return input_bit(1) | ((required & input_bit(1)) != 0 ? kOutputsBit : 0);
}

}  // namespace

Ops chain_ops() {
  const Primitive product{
      .saves = save_other_factor, .backward = chain_rule, .cost = Cost::kTrivial, .neutral = 1.0};
  return {
      elementwise("chain_mul", {"g, slope", invoke_directly}, kInexact, product,
                  kNeutralFirst | kBilinear),
      elementwise("chain_both", {"u, g", invoke_directly}, kInexact, product,
                  kNeutralFirst | kBilinear),
      elementwise("chain_flat", {"product, slope", invoke_directly}, kFloats,
                  {.saves = save_inputs, .backward = chain_flat_rule}),
      elementwise("chain_div", {"g, y", invoke_directly}, kInexact,
                  {.saves = save_for_quotient, .backward = chain_div_rule, .neutral = 1.0}),
  };
}

}  // namespace twingrad::detail
