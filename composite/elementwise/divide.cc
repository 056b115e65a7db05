// Division to any order. With o = x / y, an incoming g, and q = g / conj(y):
//
//   div_grad(g, x, y)              dx = q,  dy = -q conj(o)
//   div_double_grad(g, x, y, u, v)   for cotangents u and v on dx and dy:
//                                  dg = (u - o v) / y,  dx = -q conj(v / y),
//                                  dy = q conj((2 o v - u) / y)
//
// Nothing squares y, which would leave the range long before the answer does. Each op is one pass.
// Only dy reads x, so x is absent when no result needs it.
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

template <int Outputs>
Specs check_outputs(Inputs in, const Attrs& attrs, bool needs_x) {
  if (needs_x && !in[1].defined()) fail_undefined();
  Specs specs = check_elementwise(in, attrs);
  for (int k = 1; k < Outputs; ++k) specs.push_back(specs[0]);
  return specs;
}

InputMask save_for_div(InputMask required) {
  return input_bit(1) | ((required & input_bit(1)) != 0 ? input_bit(0) : 0);
}

// Gives each output of a backward op to the input that it is the gradient of.
void give_all(RuleCall& r, Tensors gradients) {
  for (std::size_t i = 0; i < gradients.size(); ++i) r.give(i, std::move(gradients[i]));
}

void div_rule(RuleCall& r) {
  const Tensor x = r.wants(1) ? r.input(0) : Tensor();
  give_all(r, call_all(op<"div_grad">(), {r.grad(), x, r.input(1)}, {.wanted = r.wanted()}));
}

Tensors div_grad_composite(Inputs in, const Attrs& attrs) {
  const Tensor q = chain_div(in[0], conj(in[2]));
  return {q, attrs.wants(1) ? chain_mul(-q, conj(in[1] / in[2])) : Tensor()};
}

void div_grad_rule(RuleCall& r) {
  const Tensor& u = r.grad(0);
  const Tensor& v = r.grad(1);
  const InputMask wanted = r.wanted() & (v.defined() ? ~InputMask{0} : ~input_bit(1));
  if (wanted == 0) return;
  give_all(r, call_all(op<"div_double_grad">(), {r.input(0), r.input(1), r.input(2), u, v},
                       {.wanted = wanted}));
}

// a - b, where an undefined term is zero.
Tensor difference(const Tensor& a, const Tensor& b) {
  if (!b.defined()) return a;
  return a.defined() ? a - b : -b;
}

Tensors div_double_grad_composite(Inputs in, const Attrs& attrs) {
  const Tensor& g = in[0];
  const Tensor& x = in[1];
  const Tensor& y = in[2];
  const Tensor& u = in[3];
  const Tensor& v = in[4];
  if (!u.defined() && !v.defined()) return {};
  const bool wants_dx = attrs.wants(1) && v.defined();
  const Tensor q = wants_dx || attrs.wants(2) ? chain_div(g, conj(y)) : Tensor();
  const Tensor ov =
      v.defined() && (attrs.wants(0) || attrs.wants(2)) ? chain_mul(v, x / y) : Tensor();
  return {attrs.wants(0) ? chain_div(difference(u, ov), y) : Tensor(),
          wants_dx ? chain_both(-q, conj(chain_div(v, y))) : Tensor(),
          attrs.wants(2)
              ? chain_both(q, conj(chain_div(difference(ov.defined() ? ov + ov : ov, u), y)))
              : Tensor()};
}

Tensor div_with_mode(const Operand& a, const Operand& b, const std::optional<std::string>& mode) {
  if (!mode) return div(a, b);
  return div(a, b,
             {choice<Rounding>("rounding_mode", *mode,
                               {{"trunc", Rounding::kTrunc}, {"floor", Rounding::kFloor}})});
}

}  // namespace

Ops divide_ops() {
  return {
      elementwise("div", {"a, b, rounding_mode=None", bind<div_with_mode>(), sparse_forms::div},
                  kInexact,
                  {.saves = save_for_div, .backward = div_rule, .neutral = 1.0, .proportional = 1}),
      {.name = "div_grad",
       .function = {"g, x, y", invoke_directly},
       .traits = kElementwise | kBackward,
       .dtypes = kInexact,
       .primitive = {.optional = input_bit(1),
                     .check = [](Inputs in,
                                 const Attrs& a) { return check_outputs<2>(in, a, a.wants(1)); },
                     .composite = div_grad_composite,
                     .saves = save_inputs,
                     .backward = div_grad_rule}},
      {.name = "div_double_grad",
       .function = {"g, x, y, u=None, v=None", invoke_directly},
       .traits = kElementwise | kBackward,
       .dtypes = kInexact,
       .primitive = {.optional = input_bit(1) | input_bit(3) | input_bit(4),
                     .check =
                         [](Inputs in, const Attrs& a) {
                           return check_outputs<3>(in, a, in[4].defined());
                         },
                     .composite = div_double_grad_composite}},
      building_block(elementwise("div_floor", {"a, b", invoke_directly}, kReals,
                                 {.backward = zero_gradient}, kRefusing)),
      building_block(elementwise("div_trunc", {"a, b", invoke_directly}, kReals,
                                 {.backward = zero_gradient}, kRefusing)),
  };
}

}  // namespace twingrad::detail
