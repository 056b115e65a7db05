#include "twingrad/autograd/sweep.h"

#include <mutex>

#include "twingrad/autograd/cotangents.h"
#include "twingrad/autograd/step.h"

namespace twingrad::detail {
namespace {

void require_fresh(const Node& node, const Saved& saved, const char* role, std::size_t index) {
  if (!saved.is_stale()) return;
  fail(ErrorCode::kStaleValue, role, " ", index, " of ", node.op->name, " (shape ",
       saved.array.shape(), ") was changed in place after it was saved for the backward pass; ",
       "change it after backward, or give ", node.op->name, " a clone");
}

void require_runnable(Node& node) {
  if (node.op->backward == nullptr) {
    fail(ErrorCode::kNoGradient, node.op->name,
         " has no backward rule and no composite, so it cannot be differentiated");
  }
  if (!node.has_saved) return;
  const std::lock_guard lock(node.lock);
  if (node.freed) fail_freed(node);
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    require_fresh(node, node.inputs[i].saved, "input", i);
  }
  for (std::size_t k = 0; k < node.outputs.size(); ++k) {
    require_fresh(node, node.outputs[k].saved, "output", k);
  }
}

}  // namespace

std::vector<Tensor> sweep(const Plan& plan, std::span<const Tensor> outputs,
                          std::vector<Tensor> seeds, bool retain_graph) {
  for (const Plan::Visit& visit : plan.visits()) {
    if (visit.runs) require_runnable(*visit.node);
  }
  Cotangents cotangents(plan.slot_count());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::int32_t slot = plan.slot_of(outputs[k]);
    if (slot != Plan::kNoSlot) cotangents.add(slot, std::move(seeds[k]));
  }

  std::vector<Tensor> results(plan.slot_count());
  for (const Plan::Visit& visit : plan.visits()) {
    Node& node = *visit.node;
    Tensors grads;
    bool any = false;
    for (std::int32_t slot = visit.first_slot; grads.size() < node.outputs.size(); ++slot) {
      const Tensor& grad = grads.emplace_back(cotangents.take(slot));
      any = any || grad.defined();
      if (visit.is_target) results[slot] = grad;
    }
    if (!visit.runs || !any) continue;
    Step step(node, std::move(grads), plan.input_slots(visit), cotangents, retain_graph);
    node.op->backward(step);
  }
  return results;
}

}  // namespace twingrad::detail
