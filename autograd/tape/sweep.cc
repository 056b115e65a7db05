#include "twingrad/autograd/tape/sweep.h"

#include <mutex>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/tape/cotangents.h"
#include "twingrad/autograd/tape/recompute.h"
#include "twingrad/autograd/tape/rule_call.h"

namespace twingrad::detail {
namespace {

// GCC finds no effect in a function that only prefetches, and drops a call that is not inlined.
template <class T>
[[gnu::always_inline]] inline void prefetch_object(const T* object) {
  const auto* const bytes = reinterpret_cast<const std::byte*>(object);
  for (std::size_t at = 0; at < sizeof(T); at += 64) __builtin_prefetch(bytes + at);
}

// The nodes of a long tape have left the nearest caches by the time of its sweep. A rule also reads
// the nodes of its inputs, which come some visits after its own.
[[gnu::always_inline]] inline void prefetch_ahead(const Plan& plan, const Plan::Visit& visit) {
  constexpr std::ptrdiff_t kVisitsAhead = 12;
  if (&plan.visits().back() - &visit < kVisitsAhead) return;
  prefetch_object((&visit)[kVisitsAhead].node);
  if (const auto& attrs = (&visit)[kVisitsAhead / 3].node->own_attrs) prefetch_object(attrs.get());
}

void require_runnable(Node& node, FreshStretches& fresh) {
  require_rule(*node.op);
  if (!node.has_saved) return;
  const std::lock_guard lock(node.lock);
  if (node.freed) fail_freed(node);
  require_fresh(node, fresh);
}

}  // namespace

void require_rule(const Op& op) {
  if (op.primitive.backward != nullptr) return;
  fail(ErrorCode::kNoGradient, op.name, " cannot be differentiated; give the op a composite, ",
       "or a backward or jvp made only of twingrad's ops, which reads, detaches and saves ",
       "nothing and gives create_graph to any grad that it calls");
}

void begin_sweep(const Plan& plan) {
  FreshStretches fresh;
  for (const Plan::Visit& visit : plan.visits()) {
    prefetch_ahead(plan, visit);
    if (visit.runs) require_runnable(*visit.node, fresh);
  }
}

std::vector<Tensor> sweep(const Plan& plan, std::span<const Tensor> outputs,
                          std::vector<Tensor> seeds, bool retain_graph, Hooks hooks) {
  begin_sweep(plan);
  Cotangents cotangents(plan.slot_count());
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::int32_t slot = plan.slot_of(outputs[k]);
    if (slot != Plan::kNoSlot) cotangents.add(slot, std::move(seeds[k]));
  }

  std::vector<Tensor> results(plan.slot_count());
  Recomputed recomputed;
  const absl::Cleanup restore = [outer = thread_state.rule] { thread_state.rule = outer; };
  for (const Plan::Visit& visit : plan.visits()) {
    prefetch_ahead(plan, visit);
    Node& node = *visit.node;
    Tensors grads;
    bool any = false;
    for (std::int32_t slot = visit.first_slot; slot < visit.end_slot; ++slot) {
      any = grads.emplace_back(cotangents.take(slot)).defined() || any;
    }
    if (node.extras && hooks == Hooks::kRun) run_hooks(node, grads);
    if (visit.is_target) std::copy(grads.begin(), grads.end(), results.begin() + visit.first_slot);
    if (!visit.runs || !any) continue;
    Node& holder = node.extras ? recomputed.holder_for(node) : node;
    RuleCall rule_call(node, holder, std::move(grads), plan.input_slots(visit), cotangents,
                       retain_graph ? RuleCall::Keep::kNode : RuleCall::Keep::kNothing);
    thread_state.rule = node.op;
    node.op->primitive.backward(rule_call);
  }
  return results;
}

}  // namespace twingrad::detail
