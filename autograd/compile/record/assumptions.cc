#include "twingrad/autograd/compile/record/assumptions.h"

#include <algorithm>

#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/autograd/tape/plan.h"

namespace twingrad::detail::compiler {
namespace {

template <class Range, class Predicate>
bool all(const Range& range, const Predicate& holds) {
  return std::all_of(range.begin(), range.end(), holds);
}

bool depends_on(const Tensor& y, const Tensor& leaf) {
  if (!on_tape(y)) return false;
  if (y.is_leaf()) return edge_of(y).node.get() == edge_of(leaf).node.get();
  return Plan({&y, 1}, {&leaf, 1}).slot_of(leaf) != Plan::kNoSlot;
}

}  // namespace

ArgumentType::Role ArgumentType::role_of(const Tensor& x) {
  const Node* const node = edge_of(x).node.get();
  if (node == nullptr) return Role::kConstant;
  return !node->is_leaf() ? Role::kResult : node->frozen ? Role::kFrozenLeaf : Role::kLeaf;
}

ArgumentType::ArgumentType(const Value& argument) : defined_(argument.defined()) {
  if (!defined_) return;
  if (argument.is_sparse()) {
    pattern_ = argument.sparse().pattern();
    layout_ = argument.sparse().layout();
  }
  const Array& array = array_of(argument.stored());
  shape_ = array.shape();
  strides_ = array.strides();
  dtype_ = array.dtype();
  device_ = array.device();
  role_ = role_of(argument.stored());
  read_only_ = array.is_read_only();
}

bool ArgumentType::fits(const Value& argument) const {
  if (!defined_ || !argument.defined()) return defined_ == argument.defined();
  const Array& array = array_of(argument.stored());
  if (array.shape() != shape_ || array.strides() != strides_ || array.dtype() != dtype_ ||
      array.device() != device_ || array.is_read_only() != read_only_ ||
      role_of(argument.stored()) != role_ || argument.is_sparse() != pattern_.defined()) {
    return false;
  }
  return !argument.is_sparse() ||
         (argument.sparse().layout() == layout_ && argument.sparse().pattern() == pattern_);
}

bool Assumptions::have_lapsed() const {
  return !all(flags, [](const FlagValue& f) { return !f.life.expired(); }) ||
         !all(lives, [](const Lifeline::Watch& life) { return !life.expired(); });
}

bool Assumptions::hold_for(const std::vector<Value>& arguments) const {
  const auto is_unchanged = [](const Handle& h) {
    return array_of(h.tensor).id() == h.array.id() && on_tape(h.tensor) == h.on_tape;
  };
  const auto is_as_it_was = [&](const std::pair<Leaf, bool>& entry) {
    return grad_of(*entry.first.node_in(arguments)).defined() == entry.second;
  };
  return grad_enabled == thread_state.grad_enabled && path == thread_state.path &&
         device == default_device() &&
         std::equal(types.begin(), types.end(), arguments.begin(), arguments.end(),
                    std::mem_fn(&ArgumentType::fits)) &&
         all(handles, is_unchanged) && !have_lapsed() &&
         all(flags, [](const FlagValue& f) { return f.flag->get() == f.value; }) &&
         all(gradients, is_as_it_was) &&
         all(indices, [](const Snapshot& s) { return same_bits(s.live, s.copy); });
}

void Assumptions::require_separate_variables(const std::vector<Value>& arguments) const {
  for (std::size_t i = 0; differentiates && i < arguments.size(); ++i) {
    const Tensor& x = arguments[i].stored();
    if (!on_tape(x)) continue;
    const Node& node = *edge_of(x).node;
    const auto is_apart = [&](const Value& other) {
      return &other == &arguments[i] || !depends_on(other.stored(), x);
    };
    const auto is_not_behind = [&](const Handle& h) { return !depends_on(h.tensor, x); };
    const char* const fault = !node.is_leaf() ? "is the result of an op"
                              : node.extras && !node.extras->hooks.empty() ? "has hooks"
                              : !all(arguments, is_apart)    ? "is behind another argument too"
                              : !all(handles, is_not_behind) ? "is captured too"
                                                             : nullptr;
    if (fault == nullptr) continue;
    const CallScope scope("compile");
    fail(ErrorCode::kNotCompilable, "argument ", i, " requires gradients and ", fault,
         ", which a replayed backward pass cannot follow; pass detach(x).requires_grad_()");
  }
}

}  // namespace twingrad::detail::compiler
