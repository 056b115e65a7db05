// These subtract the largest element first, so nothing overflows, and -inf masks an element out.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/primitives/reduction.h"

namespace twingrad {

struct SoftmaxOptions {
  /// The elements are cast to this first.
  std::optional<DType> dtype{};
};

Tensor softmax(const Tensor& x, std::int64_t dim, const SoftmaxOptions& options = {});
Tensor log_softmax(const Tensor& x, std::int64_t dim, const SoftmaxOptions& options = {});
/// Of only -inf, or of nothing, it is -inf with all derivatives 0.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

}  // namespace twingrad
