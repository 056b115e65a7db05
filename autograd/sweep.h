// The reverse sweep. A `Plan` orders the nodes, `Cotangents` holds the running sums, and each
// node's rule runs on a `Step`. Nothing recurses.
#pragma once

#include <span>
#include <vector>

#include "twingrad/autograd/plan.h"

namespace twingrad::detail {

/// Runs the plan from the cotangents `seeds` of its `outputs`, in the thread's current modes.
/// Returns, by slot, the gradients of the targets; undefined means zero. A stale or freed value is
/// reported before any rule runs.
std::vector<Tensor> sweep(const Plan& plan, std::span<const Tensor> outputs,
                          std::vector<Tensor> seeds, bool retain_graph);

/// Passes the cotangents of a node's outputs through their hooks. Defined in hooks.cc.
void run_hooks(Node& node, Tensors& grads);

}  // namespace twingrad::detail
