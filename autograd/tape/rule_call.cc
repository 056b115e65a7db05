#include "twingrad/autograd/tape/rule_call.h"

#include <mutex>

#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/tape/cotangents.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

RuleCall::RuleCall(Node& node, Node& holder, Tensors&& grads, const std::int32_t* slots,
                   Cotangents& cotangents, Keep keep)
    : node_(node), grads_(std::move(grads)), slots_(slots), cotangents_(cotangents) {
  saved_.resize(node.inputs.size() + node.outputs.size());
  if (node.has_saved) unpack(holder, keep);
}

// When the sweep is itself recorded, a saved value gets back its place on the tape.
void RuleCall::unpack(Node& holder, Keep keep) {
  const bool recording = thread_state.grad_enabled;
  const std::lock_guard lock(node_.lock);
  if (node_.freed) fail_freed(node_);  // By another thread, since the sweep checked.
  node_.freed = keep == Keep::kNothing;
  if (node_.freed && node_.extras) node_.extras->stretch.reset();
  const bool copies = keep == Keep::kHolder || (keep == Keep::kNode && &holder == &node_);
  const auto take = [copies](Saved& saved) {
    return copies ? saved.array : std::move(saved.array);
  };
  for (std::size_t i = 0; i < node_.inputs.size(); ++i) {
    Saved& saved = holder.inputs[i].saved;
    if (!saved.array.defined()) continue;
    saved_[i] = TensorImpl::make(take(saved), recording ? node_.inputs[i].edge : Edge(), recording);
  }
  for (std::uint32_t k = 0; k < node_.outputs.size(); ++k) {
    Node::Output& output = holder.outputs[k];
    if (!output.saved.array.defined()) continue;
    const bool linked = recording && is_differentiable(output.dtype);
    saved_[input_count() + k] = TensorImpl::make(
        take(output.saved), linked ? Edge{Ref<Node>::share(&node_), k} : Edge(), recording);
  }
}

InputMask RuleCall::wanted() const {
  InputMask mask = 0;
  for (std::size_t i = 0; i < input_count(); ++i) mask |= wants(i) ? input_bit(i) : 0;
  return mask;
}

void RuleCall::give(std::size_t i, Tensor gradient) {
  if (!wants(i) || !gradient.defined()) return;
  if (!undoes_broadcast_) [[unlikely]]
    return cotangents_.add(slots_[i], std::move(gradient));
  const Node::Output& input = source(i);
  if (array_of(gradient).shape() != input.shape) {
    if (!broadcasts_to(input.shape, gradient.shape())) {
      fail(ErrorCode::kInternal, "the rule of ", op().name, " gave a gradient of shape ",
           gradient.shape(), " for input ", i, ", of shape ", input.shape);
    }
    gradient = sum_to(gradient, input.shape);
  }
  if (array_of(gradient).dtype() != input.dtype) gradient = cast(gradient, input.dtype);
  cotangents_.add(slots_[i], std::move(gradient));
}

void RuleCall::give_window(std::size_t i, Tensor gradient, const Window& window) {
  cotangents_.add_window(slots_[i], std::move(gradient), window, input_shape(i));
}

void RuleCall::give_indexed(std::size_t i, Tensor gradient, const Tensor& index,
                            const Op& adjoint) {
  cotangents_.add_indexed(slots_[i], std::move(gradient), index, adjoint,
                          {.dim = attrs().dim, .shape = input_shape(i)});
}

void fail_freed(const Node& node) {
  fail(ErrorCode::kFreedTape, "an earlier backward pass freed the values that ", node.op->name,
       " saved; give that pass {.retain_graph = true}, or compute the result again");
}

}  // namespace twingrad::detail
