// The activations that are defined from other ops.
#include "twingrad/composite/family.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;

Tensor hardsigmoid(const Tensor& x) {
  return rounding_once("hardsigmoid", x, [](const Tensor& t) { return relu6(t + 3) / 6; });
}

Tensor hardswish(const Tensor& x) {
  return rounding_once("hardswish", x,
                       [](const Tensor& t) { return where(t <= -3, 0, t * hardsigmoid(t)); });
}

// Far out, the slope of the quotient would cancel.
Tensor softsign(const Tensor& x) {
  return rounding_once("softsign", x, [](const Tensor& t) {
    const Tensor share = reciprocal(1 + abs(t));
    return where(abs(t) > 1, sign(t) * (1 - share), t * share);
  });
}

// Beyond 1000 it is x or 0 to the last bit, and an infinite x would spoil the slope.
Tensor mish(const Tensor& x) {
  return rounding_once("mish", x, [](const Tensor& t) {
    return where(abs(t) > 1000, relu(t), t * tanh(softplus(t)));
  });
}

Tensor swiglu(const Tensor& a, const Tensor& b) {
  const CallScope scope("swiglu");
  const DType dtype = result_type({inexact(a), b});
  require_dtype(dtype, kFloats);
  return cast(silu(cast(a, compute_type(dtype))) * widened(b), dtype);
}

Ops detail::activation_ops() {
  return {
      {.name = "hardsigmoid", .function = {"x", bind<hardsigmoid>()}, .dtypes = kFloats},
      {.name = "hardswish", .function = {"x", bind<hardswish>()}, .dtypes = kFloats},
      {.name = "softsign", .function = {"x", bind<softsign>()}, .dtypes = kFloats},
      {.name = "mish", .function = {"x", bind<mish>()}, .dtypes = kFloats},
      {.name = "swiglu", .function = {"a, b", bind<swiglu>()}, .dtypes = kFloats},
  };
}

}  // namespace twingrad
