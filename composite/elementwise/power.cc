// pow, whose derivatives of every order are `chain_pow`. A coefficient goes into the cotangent, so
// where it is 0 it absorbs the power, and x² has a third derivative of 0 at any x.
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

// The gradient of aᵇ for a, which is g b aᵇ⁻¹. The operands have been conjugated.
Tensor gradient_for_base(const Tensor& g, const Tensor& a, const Tensor& exponent) {
  if (!array_of(exponent).is_weak()) return chain_pow(chain_mul(g, exponent), a, exponent - 1);
  const std::complex<double> b = number_in(array_of(exponent)).complex();
  if (b.imag() != 0) return chain_pow(g * b, a, b - 1.0);
  if (b == 0.0) return {};
  Tensor product = g * b.real();
  if (b != 1.0 && b != 2.0 && b != 3.0 && b != 4.0) return chain_pow(product, a, b.real() - 1);
  for (int k = 1; k < b.real(); ++k) product = chain_mul(product, a);  // Faster than a power.
  return product;
}

// That for b is g aᵇ log a, which tends to 0 at a = 0 for b > 0.
Tensor gradient_for_exponent(const Tensor& g, const Tensor& a, const Tensor& b) {
  const Tensor safe = where(logical_and(a == 0, real(b) >= 0), 1, a);
  return chain_mul(chain_pow(g, safe, b), log(safe));
}

// For a power whose base is input number `base`, and whose exponent comes next.
void give_for_power(RuleCall& r, const Tensor& g, std::size_t base) {
  const Tensor a = conj(typed_input(r, base));
  const Tensor& given = r.input(base + 1);
  const Tensor b = !array_of(given).is_weak() ? conj(widened(given))
                   : is_complex(given.dtype())
                       ? Operand(std::conj(number_in(array_of(given)).complex())).tensor()
                       : given;
  if (r.wants(base)) r.give(base, gradient_for_base(g, a, b));
  if (r.wants(base + 1)) r.give(base + 1, gradient_for_exponent(g, a, b));
}

void chain_pow_rule(RuleCall& r) {
  const Tensor u = widened(r.grad());
  if (r.wants(0)) r.give(0, chain_pow(u, conj(typed_input(r, 1)), conj(typed_input(r, 2))));
  if (r.wants(1) || r.wants(2)) give_for_power(r, chain_both(u, conj(r.input(0))), 1);
}

}  // namespace

Ops power_ops() {
  return {
      elementwise("pow", {"base, exponent", bind<pow>(), sparse_forms::pow}, kNumbers,
                  {.saves = save_inputs,
                   .backward = [](RuleCall& r) { give_for_power(r, widened(r.grad()), 0); }}),
      building_block(elementwise("chain_pow", {"g, a, b", invoke_directly}, kInexact,
                                 {.saves = save_inputs, .backward = chain_pow_rule})),
  };
}

}  // namespace twingrad::detail
