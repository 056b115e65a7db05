// Runs equations by calling ordinary ops, so the tape, `compile` and an outer transform need know
// nothing of it.
#pragma once

#include <vector>

#include "twingrad/autograd/graph/equations.h"

namespace twingrad::detail {

/// The results are tensors of their own.
std::vector<Tensor> run_once(const Equations& equations, const std::vector<Tensor>& arguments);

/// Each argument and each result has a first dim of `size` samples.
std::vector<Tensor> run_batched(const Equations& equations, const std::vector<Tensor>& arguments,
                                std::int64_t size);

}  // namespace twingrad::detail
