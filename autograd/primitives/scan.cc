#include "twingrad/autograd/primitives/scan.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

// The primitives see at least one dim.
Tensor scan(const Op& op, const Tensor& x, std::int64_t dim, const ScanOptions& options) {
  const CallScope scope(op.name);
  if (const auto dtype = options.dtype)
    return cast(scan(op, cast(x, *dtype), dim, {options.exclusive, options.reverse}), *dtype);
  if (x.dim() == 0) return reshape(scan(op, reshape(x, {1}), dim, options), {});
  return call(
      op, {accumulable(x)},
      {.dim = wrap_dim(dim, x.dim()), .exclusive = options.exclusive, .reverse = options.reverse});
}

}  // namespace

Tensor cumsum(const Tensor& x, std::int64_t dim, const ScanOptions& options) {
  return scan(op<"cumsum">(), x, dim, options);
}

Tensor cumprod(const Tensor& x, std::int64_t dim, const ScanOptions& options) {
  return scan(op<"cumprod">(), x, dim, options);
}

Tensor linear_scan(const Tensor& a, const Tensor& b, std::int64_t dim,
                   const LinearScanOptions& options) {
  const CallScope scope("linear_scan");
  const Shape shape = broadcast_shapes(a.shape(), b.shape());
  if (shape.empty())
    return reshape(linear_scan(reshape(a, {1}), reshape(b, {1}), dim, options), {});
  const DType dtype = result_type({a, b});
  const auto aligned = [&](const Tensor& x) {
    const Tensor typed = accumulable(cast(x, dtype));
    return x.shape() == shape ? typed : broadcast_to(typed, shape);
  };
  return call(op<"linear_scan">(), {aligned(a), aligned(b), Tensor()},
              {.dim = wrap_dim(dim, rank(shape)), .reverse = options.reverse});
}

}  // namespace twingrad
