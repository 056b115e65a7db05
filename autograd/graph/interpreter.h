// Runs equations by calling ordinary ops, so the tape, `compile` and an outer transform need know
// nothing of it.
#pragma once

#include <functional>
#include <vector>

#include "twingrad/autograd/graph/equations.h"

namespace twingrad::detail {

/// The results are tensors of their own.
std::vector<Tensor> run_once(const Equations& equations, const std::vector<Tensor>& arguments);

/// The same, where `hook` sees each value that an equation gives, and may replace it.
using ValueHook = std::function<void(Tensor&)>;
std::vector<Tensor> run_hooked(const Equations& equations, const std::vector<Tensor>& arguments,
                               const ValueHook& hook);

/// Each argument and each result has a first dim of `size` samples.
std::vector<Tensor> run_batched(const Equations& equations, const std::vector<Tensor>& arguments,
                                std::int64_t size);

}  // namespace twingrad::detail
