// Elementwise functions of two operands, each a tensor or a number. They broadcast and promote as
// in PyTorch.
#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class Rounding { kNone, kTrunc, kFloor };

struct DivOptions {
  /// With rounding, integers stay integers and the gradient is zero.
  Rounding rounding_mode = Rounding::kNone;
};

Tensor add(const Operand& a, const Operand& b);
Tensor add(const Operand& a, const Operand& b, const AddOptions& options);
Tensor sub(const Operand& a, const Operand& b);
Tensor sub(const Operand& a, const Operand& b, const AddOptions& options);
Tensor mul(const Operand& a, const Operand& b);
/// True division. No derivative of any order squares the denominator.
Tensor div(const Operand& a, const Operand& b);
Tensor div(const Operand& a, const Operand& b, const DivOptions& options);
/// The result has the sign of `b`, as with Python's %.
Tensor remainder(const Operand& a, const Operand& b);
/// At base 0, a constant exponent gives the polynomial's derivatives, and the derivative for a
/// positive exponent is 0.
Tensor pow(const Operand& base, const Operand& exponent);
/// NaN propagates. On a tie, each operand gets half the gradient.
Tensor maximum(const Operand& a, const Operand& b);
Tensor minimum(const Operand& a, const Operand& b);
Tensor atan2(const Operand& y, const Operand& x);
/// log(exp(a) + exp(b)), without overflow.
Tensor logaddexp(const Operand& a, const Operand& b);
Tensor complex(const Operand& real, const Operand& imag);

Tensor eq(const Operand& a, const Operand& b);
Tensor ne(const Operand& a, const Operand& b);
Tensor lt(const Operand& a, const Operand& b);
Tensor le(const Operand& a, const Operand& b);
Tensor gt(const Operand& a, const Operand& b);
Tensor ge(const Operand& a, const Operand& b);
Tensor logical_and(const Operand& a, const Operand& b);
Tensor logical_or(const Operand& a, const Operand& b);

/// `a` where the bool `condition` holds, and `b` elsewhere. The branch not taken adds nothing to a
/// derivative, even if it is infinite or NaN there.
Tensor where(const Tensor& condition, const Operand& a, const Operand& b);

inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline Tensor operator%(const Operand& a, const Operand& b) { return remainder(a, b); }
inline Tensor operator==(const Operand& a, const Operand& b) { return eq(a, b); }
inline Tensor operator!=(const Operand& a, const Operand& b) { return ne(a, b); }
inline Tensor operator<(const Operand& a, const Operand& b) { return lt(a, b); }
inline Tensor operator<=(const Operand& a, const Operand& b) { return le(a, b); }
inline Tensor operator>(const Operand& a, const Operand& b) { return gt(a, b); }
inline Tensor operator>=(const Operand& a, const Operand& b) { return ge(a, b); }

}  // namespace twingrad
