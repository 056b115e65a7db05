#include "twingrad/autograd/compile/record/storages.h"

#include <algorithm>

namespace twingrad::detail::compiler {

const Storages::Known* Storages::find(const Array& array) const {
  const auto found = known_.find(array.storage_id());
  if (found == known_.end()) return nullptr;
  return found->second.is_made_here && found->second.life.expired() ? nullptr : &found->second;
}

View Storages::noted(View view, Origin origin) {
  origins_.resize(trace_.buffers.size());
  makers_.resize(trace_.buffers.size());
  origins_[view.buffer] = origin;
  makers_[view.buffer] = trace_.statements.size();
  return view;
}

View Storages::view_of(const Array& array) {
  if (!array.defined()) return {};
  if (array.is_weak()) return noted(trace_.add_constant(array), Origin::kConstants);
  if (const Known* const known = find(array); known != nullptr) {
    return {known->buffer, (array.bytes() - known->base) / itemsize(array.dtype()), array.shape(),
            array.strides()};
  }
  const View view = trace_.add({.source = Buffer::kCaptured, .array = array}, array);
  known_[array.storage_id()] = {view.buffer, array.bytes()};
  return noted(view, is_differentiable(array.dtype()) ? Origin::kData : Origin::kCapturedIntegers);
}

View Storages::add_output(const Array& array, const std::vector<View>& inputs, bool unforeseeable) {
  Origin origin = unforeseeable ? Origin::kData : Origin::kConstants;
  origins_.resize(trace_.buffers.size());
  for (const View& x : inputs) {
    if (x.defined()) origin = std::max(origin, origins_[x.buffer]);
  }
  const View view = trace_.add_computed(array.shape(), array.dtype(), array.device());
  known_[array.storage_id()] = {view.buffer, array.bytes(), array.watch_storage(), true};
  return noted(view, origin);
}

Array Storages::stand_in(const Array& array, Buffer::Source source, std::int32_t index) {
  const Array& other = stand_ins_.emplace_back(
      Array::borrow(array.bytes(), array.shape(), array.strides(), array.dtype(), array.device(),
                    array.is_read_only(), [array] {}));
  const View view = noted(trace_.add({.source = source, .index = index}, other), Origin::kData);
  known_[other.storage_id()] = {view.buffer, other.bytes()};
  return other;
}

void Storages::mark_overwritten(const View& view) {
  trace_[view].overwritten = true;
  origins_[view.buffer] = Origin::kData;
}

bool Storages::is_from_outside(const Array& array) const {
  const Known* const known = find(array);
  return known == nullptr ? !array.is_weak() : !known->is_made_here;
}

bool Storages::is_captured(const Array& array) const {
  const Known* const known = find(array);
  return is_from_outside(array) &&
         (known == nullptr || trace_.buffers[known->buffer].source == Buffer::kCaptured);
}

bool Storages::has_survivors() const {
  return std::any_of(known_.begin(), known_.end(),
                     [](const auto& entry) { return !entry.second.life.expired(); });
}

bool Storages::pin(const View& view, std::vector<Snapshot>& pinned) {
  if (origins_[view.buffer] == Origin::kData) return false;
  for (std::vector<View> pending{view}; !pending.empty();) {
    const View next = std::move(pending.back());
    pending.pop_back();
    if (!next.defined() || is_constant(next) || !pinned_.insert(next).second) continue;
    if (trace_[next].overwritten) return false;
    if (trace_[next].is_computed()) {
      const std::vector<View>& inputs = trace_.statements[makers_[next.buffer]].inputs;
      pending.insert(pending.end(), inputs.begin(), inputs.end());
    } else {
      pinned.emplace_back(trace_.array_for(next));
    }
  }
  return true;
}

}  // namespace twingrad::detail::compiler
