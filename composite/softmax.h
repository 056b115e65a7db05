// These subtract the largest element first, so nothing overflows, and -inf masks an element out.
#pragma once

#include <cstdint>

#include "twingrad/autograd/primitives/reduction.h"

namespace twingrad {

Tensor softmax(const Tensor& x, std::int64_t dim);
Tensor log_softmax(const Tensor& x, std::int64_t dim);
/// Of only -inf, or of nothing, it is -inf with all derivatives 0.
Tensor logsumexp(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

}  // namespace twingrad
