#include "twingrad/autograd/primitives/chain.h"

#include "twingrad/autograd/op/dispatch.h"

namespace twingrad::detail {

Tensor chain_mul(const Tensor& g, const Tensor& slope) {
  return call(op<"chain_mul">(), {g, slope});
}
Tensor chain_div(const Tensor& g, const Tensor& y) { return call(op<"chain_div">(), {g, y}); }
Tensor chain_both(const Tensor& u, const Tensor& g) { return call(op<"chain_both">(), {u, g}); }

Tensor chain_flat(const Tensor& product, const Tensor& slope) {
  return call(op<"chain_flat">(), {product, slope});
}

Tensor chain_pow(const Tensor& g, const Tensor& a, const Operand& b) {
  return call(op<"chain_pow">(), {g, a, b.tensor()});
}

}  // namespace twingrad::detail
