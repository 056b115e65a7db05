#include "twingrad/autograd/primitives/unary.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/smooth_square.h"

namespace twingrad {

using namespace detail;

namespace {

Tensor rounded(const Op& op, const Tensor& x) {
  const CallScope scope(op.name);
  return is_integer(x.dtype()) ? clone(x) : call(op, {x});
}

bool is_real(const Tensor& x) { return x.defined() && !is_complex(array_of(x).dtype()); }

SparseTensor on_stored(const Op& op, const SparseTensor& s) {
  const CallScope scope(op.name);
  return holding(s, call(op, {s.values()}));
}

}  // namespace

Tensor neg(const Tensor& x) { return call(op<"neg">(), {x}); }
Tensor abs(const Tensor& x) { return call(op<"abs">(), {x}); }
Tensor sign(const Tensor& x) { return call(op<"sign">(), {x}); }
Tensor reciprocal(const Tensor& x) { return call(op<"reciprocal">(), {x}); }
Tensor square(const Tensor& x) { return keeping_curvature(call(op<"square">(), {x}), x, x); }
Tensor sqrt(const Tensor& x) { return call(op<"sqrt">(), {x}); }
Tensor rsqrt(const Tensor& x) { return call(op<"rsqrt">(), {x}); }
Tensor exp(const Tensor& x) { return call(op<"exp">(), {x}); }
Tensor expm1(const Tensor& x) { return call(op<"expm1">(), {x}); }
Tensor log(const Tensor& x) { return call(op<"log">(), {x}); }
Tensor log2(const Tensor& x) { return call(op<"log2">(), {x}); }
Tensor log10(const Tensor& x) { return call(op<"log10">(), {x}); }
Tensor log1p(const Tensor& x) { return call(op<"log1p">(), {x}); }
Tensor sin(const Tensor& x) { return call(op<"sin">(), {x}); }
Tensor cos(const Tensor& x) { return call(op<"cos">(), {x}); }
Tensor tan(const Tensor& x) { return call(op<"tan">(), {x}); }
Tensor asin(const Tensor& x) { return call(op<"asin">(), {x}); }
Tensor acos(const Tensor& x) { return call(op<"acos">(), {x}); }
Tensor atan(const Tensor& x) { return call(op<"atan">(), {x}); }
Tensor sinh(const Tensor& x) { return call(op<"sinh">(), {x}); }
Tensor cosh(const Tensor& x) { return call(op<"cosh">(), {x}); }
Tensor tanh(const Tensor& x) { return call(op<"tanh">(), {x}); }
Tensor asinh(const Tensor& x) { return call(op<"asinh">(), {x}); }
Tensor acosh(const Tensor& x) { return call(op<"acosh">(), {x}); }
Tensor atanh(const Tensor& x) { return call(op<"atanh">(), {x}); }
Tensor erf(const Tensor& x) { return call(op<"erf">(), {x}); }
Tensor erfc(const Tensor& x) { return call(op<"erfc">(), {x}); }

Tensor floor(const Tensor& x) { return rounded(op<"floor">(), x); }
Tensor ceil(const Tensor& x) { return rounded(op<"ceil">(), x); }
Tensor round(const Tensor& x) { return rounded(op<"round">(), x); }

Tensor isnan(const Tensor& x) { return call(op<"isnan">(), {x}); }
Tensor isinf(const Tensor& x) { return call(op<"isinf">(), {x}); }
Tensor isfinite(const Tensor& x) { return call(op<"isfinite">(), {x}); }

Tensor logical_not(const Tensor& x) {
  const CallScope scope("logical_not");
  return x == false;
}

Tensor conj(const Tensor& x) { return is_real(x) ? x : call(op<"conj">(), {x}); }
Tensor real(const Tensor& x) { return is_real(x) ? x : call(op<"real">(), {x}); }
Tensor imag(const Tensor& x) { return call(op<"imag">(), {x}); }

SparseTensor neg(const SparseTensor& s) { return on_stored(op<"neg">(), s); }
SparseTensor abs(const SparseTensor& s) { return on_stored(op<"abs">(), s); }
SparseTensor sign(const SparseTensor& s) { return on_stored(op<"sign">(), s); }
SparseTensor square(const SparseTensor& s) {
  const CallScope scope("square");
  return holding(s, square(s.values()));
}
SparseTensor sqrt(const SparseTensor& s) { return on_stored(op<"sqrt">(), s); }
SparseTensor expm1(const SparseTensor& s) { return on_stored(op<"expm1">(), s); }
SparseTensor log1p(const SparseTensor& s) { return on_stored(op<"log1p">(), s); }
SparseTensor sin(const SparseTensor& s) { return on_stored(op<"sin">(), s); }
SparseTensor tan(const SparseTensor& s) { return on_stored(op<"tan">(), s); }
SparseTensor asin(const SparseTensor& s) { return on_stored(op<"asin">(), s); }
SparseTensor atan(const SparseTensor& s) { return on_stored(op<"atan">(), s); }
SparseTensor sinh(const SparseTensor& s) { return on_stored(op<"sinh">(), s); }
SparseTensor tanh(const SparseTensor& s) { return on_stored(op<"tanh">(), s); }
SparseTensor asinh(const SparseTensor& s) { return on_stored(op<"asinh">(), s); }
SparseTensor atanh(const SparseTensor& s) { return on_stored(op<"atanh">(), s); }
SparseTensor erf(const SparseTensor& s) { return on_stored(op<"erf">(), s); }

}  // namespace twingrad
