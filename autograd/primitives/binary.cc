#include <cmath>

#include "twingrad/autograd/primitives/binary.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/smooth_square.h"
#include "twingrad/autograd/primitives/unary.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor binary(const Op& op, const Operand& a, const Operand& b) {
  return call(op, {a.tensor(), b.tensor()});
}

// A half tensor compares with a number in its own precision, so that it equals what it was made
// from.
Tensor compare(const char* name, const Op& op, const Operand& a, const Operand& b) {
  const CallScope scope(name);
  const DType dtype = result_type({a.tensor(), b.tensor()});
  if (!is_half(dtype)) return binary(op, a, b);
  return call(
      op, {cast_beside(a.tensor(), dtype, b.tensor()), cast_beside(b.tensor(), dtype, a.tensor())});
}

// Cheaper ops for the commonest constant exponents, which round as well as the general one.
Tensor power_by_formula(const Tensor& base, double exponent) {
  if (exponent == 1) return clone(base);
  if (exponent == 2) return square(base);
  if (exponent > 2 && std::fmod(exponent, 2) == 0 && is_kinked(base) && !is_half(base.dtype()))
    return pow(square(base), exponent / 2);
  if (exponent == 0.5) return sqrt(base);
  if (exponent == -1) return reciprocal(base);
  if (exponent == 3 && !is_half(base.dtype())) return square(base) * base;
  return {};
}

}  // namespace

Tensor add(const Operand& a, const Operand& b) { return binary(op<"add">(), a, b); }
Tensor sub(const Operand& a, const Operand& b) { return binary(op<"sub">(), a, b); }
Tensor mul(const Operand& a, const Operand& b) {
  return keeping_curvature(binary(op<"mul">(), a, b), a.tensor(), b.tensor());
}
Tensor div(const Operand& a, const Operand& b) { return binary(op<"div">(), a, b); }
Tensor remainder(const Operand& a, const Operand& b) { return binary(op<"remainder">(), a, b); }
Tensor maximum(const Operand& a, const Operand& b) { return binary(op<"maximum">(), a, b); }
Tensor minimum(const Operand& a, const Operand& b) { return binary(op<"minimum">(), a, b); }
Tensor atan2(const Operand& y, const Operand& x) { return binary(op<"atan2">(), y, x); }
Tensor logaddexp(const Operand& a, const Operand& b) { return binary(op<"logaddexp">(), a, b); }

Tensor complex(const Operand& real, const Operand& imag) {
  return binary(op<"complex">(), real, imag);
}

Tensor add(const Operand& a, const Operand& b, const AddOptions& options) {
  const CallScope scope("add");
  if (options.alpha.complex() == 1.0) return add(a, b);
  return call(op<"add_scaled">(), {a.tensor(), b.tensor(), Operand(options.alpha).tensor()});
}

Tensor sub(const Operand& a, const Operand& b, const AddOptions& options) {
  const CallScope scope("sub");
  return options.alpha.complex() == 1.0 ? sub(a, b) : add(a, b, {.alpha = -options.alpha});
}

Tensor div(const Operand& a, const Operand& b, const DivOptions& options) {
  const CallScope scope("div");
  if (options.rounding_mode == Rounding::kNone) return div(a, b);
  return binary(options.rounding_mode == Rounding::kFloor ? op<"div_floor">() : op<"div_trunc">(),
                a, b);
}

Tensor pow(const Operand& base, const Operand& exponent) {
  const CallScope scope("pow");
  const Array& power = checked_array(exponent.tensor());
  const Array& x = checked_array(base.tensor());
  if (power.is_weak() && !is_complex(power.dtype())) {
    const double constant = number_in(power).real();
    if (is_differentiable(x.dtype()) && !x.is_weak()) {
      if (Tensor y = power_by_formula(base.tensor(), constant); y.defined()) return y;
      // Rounding could make a large odd exponent even.
      if (std::abs(constant) > 0x1p24 &&
          (number_in(power).integer() % 2 != 0 || std::abs(std::fmod(constant, 2)) == 1)) {
        const double even = 2 * std::trunc(constant / 2);
        return constant > 0 ? mul(pow(base, even), base) : div(pow(base, even), base);
      }
    } else if (!is_differentiable(result_type({base.tensor(), exponent.tensor()})) &&
               constant < 0) {
      fail(ErrorCode::kDType, "an integer to the power ", constant,
           " is not whole; cast the base to a floating type");
    }
  }
  return binary(op<"pow">(), base, exponent);
}

Tensor eq(const Operand& a, const Operand& b) { return compare("eq", op<"eq">(), a, b); }
Tensor ne(const Operand& a, const Operand& b) { return compare("ne", op<"ne">(), a, b); }
Tensor lt(const Operand& a, const Operand& b) { return compare("lt", op<"lt">(), a, b); }
Tensor le(const Operand& a, const Operand& b) { return compare("le", op<"le">(), a, b); }
Tensor gt(const Operand& a, const Operand& b) { return compare("gt", op<"lt">(), b, a); }
Tensor ge(const Operand& a, const Operand& b) { return compare("ge", op<"le">(), b, a); }

Tensor logical_and(const Operand& a, const Operand& b) {
  const CallScope scope("logical_and");
  return cast_beside(a.tensor(), kBool, b.tensor()) * cast_beside(b.tensor(), kBool, a.tensor());
}

Tensor logical_or(const Operand& a, const Operand& b) {
  const CallScope scope("logical_or");
  return cast_beside(a.tensor(), kBool, b.tensor()) + cast_beside(b.tensor(), kBool, a.tensor());
}

Tensor where(const Tensor& condition, const Operand& a, const Operand& b) {
  return call(op<"where">(), {condition, a.tensor(), b.tensor()});
}

}  // namespace twingrad
