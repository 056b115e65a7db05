// Reductions take their dims before their options: `sum(x, {0, 1}, {.keepdim = true})`. No dims
// means all of them. The bits of a result do not depend on the number of threads.
#pragma once

#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct ReduceOptions {
  bool keepdim = false;
  /// The elements are cast to this first. A sum or a product then has it too.
  std::optional<DType> dtype{};
};

/// Bool and integers give int64. Terms are added in a tree, so a long sum does not drift.
Tensor sum(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// Sums the dims along which `shape` would be broadcast to the shape of `x`.
Tensor sum_to(const Tensor& x, const Shape& shape);
Tensor mean(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// The gradient never divides, so it is right at any number of zeros, at every order.
Tensor prod(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
/// NaN propagates. Tied elements share the gradient equally.
Tensor amax(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor amin(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

}  // namespace twingrad
