#include "twingrad/autograd/compile/record/sandbox.h"

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/tape/leaf_grad.h"

namespace twingrad::detail::compiler {
namespace {

View place_at(const void* address) { return {0, reinterpret_cast<std::intptr_t>(address)}; }

View place_of(const Array& array) {
  return {0, place_at(array.bytes()).offset, array.shape(), array.strides()};
}

}  // namespace

// Latest first, so that the earliest value of each thing stays.
Sandbox::~Sandbox() {
  thread_state.capture = nullptr;
  if (is_committed_) return;
  for (std::size_t i = arrays_.size(); i-- > 0;) arrays_[i].restore();
  for (std::size_t i = undos_.size(); i-- > 0;) {
    if (!undos_[i].first.expired()) undos_[i].second();
  }
  for (const auto& [x, was_on_tape] : handles_) {
    if (x.defined() && on_tape(x) != was_on_tape) x.requires_grad_(was_on_tape);
  }
}

std::vector<Outcome::Change> Sandbox::settle() {
  for (Handle& handle : handles_) {
    if (TensorImpl::of(handle.tensor).unique()) handle.tensor = Tensor();
  }
  std::vector<Outcome::Change> changes;
  for (const Snapshot& s : arrays_)
    changes.push_back({place_of(s.live), false, s.copy, copy_of(s.live)});
  for (Shadow& shadow : shadows_) {
    if (shadow.leaf.unique()) shadow = {};
    if (!shadow.is_set) continue;
    shadow.gradient = copy_of(shadow.gradient);
    changes.push_back({place_at(shadow.leaf.get()), true, shadow.original, shadow.gradient});
  }
  return changes;
}

void Sandbox::commit() {
  const Observer::Pause for_real;
  for (const Shadow& shadow : shadows_) {
    if (shadow.is_set) detail::assign_grad(*shadow.leaf, shadow.gradient);
  }
  callers_stream_.advance(default_generator().state().counter - first_draw_.counter);
  is_committed_ = true;
}

void Sandbox::preserve(const Array& target) {
  if (preserved_.insert(place_of(target)).second) arrays_.emplace_back(target);
}

void Sandbox::assign_grad(Node& leaf, const Array& gradient) {
  shadow_of(leaf).is_set = true;
  shadow_of(leaf).gradient = gradient;
}

void Sandbox::accumulate_grad(Node& leaf, const Array& gradient) {
  shadow_of(leaf).is_set = true;
  accumulate(shadow_of(leaf).gradient, gradient);
}

void Sandbox::set_flag(Flag& flag, bool old, bool /*value*/) {
  undos_.emplace_back(flag.watch(), [&flag, old] { flag.set(old); });
}

bool Sandbox::defers(const Lifeline& owner, const Action& /*again*/, const Action& undo) {
  undos_.emplace_back(owner.watch(), undo);
  return false;
}

std::size_t Sandbox::handle_for(const Tensor& x) {
  const auto [entry, is_new] = positions_.try_emplace(TensorImpl::of(x).get(), handles_.size());
  if (is_new) handles_.push_back({x, on_tape(x)});
  return entry->second;
}

std::size_t Sandbox::shadow_for(Node& leaf) {
  const auto [entry, is_new] = positions_.try_emplace(&leaf, shadows_.size());
  if (is_new) {
    const Observer::Pause for_real;
    const Array gradient = detail::grad_of(leaf);
    shadows_.push_back({Ref<Node>::share(&leaf), gradient, gradient});
  }
  return entry->second;
}

}  // namespace twingrad::detail::compiler
