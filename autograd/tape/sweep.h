// The reverse sweep. A `Plan` orders the nodes, `Cotangents` holds the running sums, and each
// node's rule runs on a `RuleCall`. Nothing recurses.
#pragma once

#include <span>
#include <vector>

#include "twingrad/autograd/grad.h"
#include "twingrad/autograd/tape/plan.h"

namespace twingrad::detail {

/// A backward pass that only serves as the means to a forward derivative skips the hooks.
enum class Hooks : bool { kRun, kSkip };

/// Refuses an op that has no derivative.
void require_rule(const Op& op);
/// What comes first in either direction: refuses a plan with such an op, or with a stale or freed
/// value.
void begin_sweep(const Plan& plan);

/// Runs the plan from the cotangents `seeds` of its `outputs`, in the thread's current modes.
/// Returns, by slot, the gradients of the targets; undefined means zero.
std::vector<Tensor> sweep(const Plan& plan, std::span<const Tensor> outputs,
                          std::vector<Tensor> seeds, bool retain_graph, Hooks hooks);

/// `grad`, with a choice of hooks. Defined in grad.cc.
std::vector<Tensor> gradients_of(const ValueList& outputs, const std::vector<Tensor>& inputs,
                                 const GradOptions& options, Hooks hooks);

/// Passes the cotangents of a node's outputs through their hooks. Defined in hooks.cc.
void run_hooks(Node& node, Tensors& grads);

}  // namespace twingrad::detail
