#include "twingrad/autograd/primitives/matmul.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

// Applies `f` to all the rows of `x` as one matrix, which makes one large product of a batch.
template <class F>
Tensor on_all_rows(const Tensor& x, const F& f) {
  if (x.dim() == 2) return f(x);
  const Tensor y = f(reshape(x, {extent(x.shape(), 0, x.dim() - 1), x.shape().back()}));
  Shape shape = x.shape();
  shape.back() = y.shape().back();
  return reshape(y, shape);
}

Tensor without_dim(const Tensor& x, std::int64_t dim) {
  return reshape(x, reduced_shape(x.shape(), x.dim() + dim, false));
}

}  // namespace

Tensor matmul(const Tensor& a, const Tensor& b) {
  const CallScope scope("matmul");
  require_inner_sizes(a.shape(), b.shape());
  const std::int64_t inner = a.shape().back();
  if (b.dim() == 1) return without_dim(matmul(a, reshape(b, {inner, 1})), -1);
  if (b.dim() == 2) {
    return on_all_rows(a, [&](const Tensor& rows) { return call(op<"matmul">(), {rows, b}); });
  }
  if (a.dim() == 1) return without_dim(matmul(reshape(a, {1, inner}), b), -2);
  return call(op<"matmul">(), {a, b});
}

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const CallScope scope("linear");
  if (weight.dim() != 2 || x.dim() == 0 || x.shape().back() != weight.shape()[1]) {
    fail(ErrorCode::kShape, "expected x of [..., in] and a weight of [out, in], got ", x.shape(),
         " and ", weight.shape());
  }
  if (bias.defined() && bias.shape() != Shape{weight.shape()[0]}) {
    fail(ErrorCode::kShape, "a weight of ", weight.shape(), " needs a bias of [", weight.shape()[0],
         "], got ", bias.shape());
  }
  return on_all_rows(x, [&](const Tensor& rows) {
    return call(op<"linear">(), {rows, weight, bias});
  });
}

}  // namespace twingrad
