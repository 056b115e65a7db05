// Elementwise functions of one tensor. Where the result cannot be whole, integers become float32.
// Complex tensors are taken by neg, abs, reciprocal, square, sqrt, exp, log, sin, cos and
// tanh.
#pragma once

#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad {

Tensor neg(const Tensor& x);
Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
Tensor reciprocal(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor rsqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor log2(const Tensor& x);
Tensor log10(const Tensor& x);
Tensor log1p(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tan(const Tensor& x);
Tensor asin(const Tensor& x);
Tensor acos(const Tensor& x);
Tensor atan(const Tensor& x);
Tensor sinh(const Tensor& x);
Tensor cosh(const Tensor& x);
Tensor tanh(const Tensor& x);
Tensor asinh(const Tensor& x);
Tensor acosh(const Tensor& x);
Tensor atanh(const Tensor& x);
Tensor erf(const Tensor& x);
Tensor erfc(const Tensor& x);

/// These have gradient zero. `round` takes a half to the even neighbour.
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
Tensor round(const Tensor& x);

Tensor isnan(const Tensor& x);
Tensor isinf(const Tensor& x);
Tensor isfinite(const Tensor& x);
Tensor logical_not(const Tensor& x);

/// `conj` and `real` return a real tensor as it is; `imag` refuses one.
Tensor conj(const Tensor& x);
Tensor real(const Tensor& x);
Tensor imag(const Tensor& x);

// For f(0) = 0, the function on the stored values. The result shares the pattern.

SparseTensor neg(const SparseTensor& s);
SparseTensor abs(const SparseTensor& s);
SparseTensor sign(const SparseTensor& s);
SparseTensor square(const SparseTensor& s);
SparseTensor sqrt(const SparseTensor& s);
SparseTensor expm1(const SparseTensor& s);
SparseTensor log1p(const SparseTensor& s);
SparseTensor sin(const SparseTensor& s);
SparseTensor tan(const SparseTensor& s);
SparseTensor asin(const SparseTensor& s);
SparseTensor atan(const SparseTensor& s);
SparseTensor sinh(const SparseTensor& s);
SparseTensor tanh(const SparseTensor& s);
SparseTensor asinh(const SparseTensor& s);
SparseTensor atanh(const SparseTensor& s);
SparseTensor erf(const SparseTensor& s);

inline SparseTensor operator-(const SparseTensor& s) { return neg(s); }
inline Tensor operator-(const Tensor& x) { return neg(x); }
inline Tensor operator!(const Tensor& x) { return logical_not(x); }

}  // namespace twingrad
