#include "twingrad/autograd/observe/outside_reads.h"

#include "twingrad/autograd/op/copies.h"

namespace twingrad::detail {

namespace {

bool is_same(const Array& first, const Array& second) {
  if (!second.defined() || first.dtype() != second.dtype() || first.shape() != second.shape())
    return false;
  if (first.storage_id() == second.storage_id() && first.offset() == second.offset() &&
      first.strides() == second.strides())
    return true;
  return same_bits(first, second);
}

}  // namespace

void ReadFinder::observe(const Call& call) {
  if (call.inlined) return;
  for (std::size_t i = 0; i < call.inputs.size(); ++i) {
    const Tensor& x = call.inputs[i];
    if (!x.defined()) continue;
    const Array& array = array_of(x);
    if (array.is_weak()) {
      found.reads.push_back({found.calls, i, array});
    } else if (!array.is_marked_computed() || !made_.contains(array.storage_id())) {
      if (array.is_borrowed() && !on_tape(x)) {
        found.reads.push_back({found.calls, i, {}, fingerprint_of(array)});
        continue;
      }
      outside_.insert(array.storage_id());
      const auto [entry, is_new] = positions_.try_emplace(array.id(), tensors.size());
      if (is_new) tensors.push_back(make_tensor(array));
      found.reads.push_back({found.calls, i, {}, 0, entry->second});
    }
  }
  for (const Tensor& y : call.outputs) {
    if (!y.defined() || array_of(y).is_borrowed() || outside_.contains(array_of(y).storage_id()))
      continue;
    array_of(y).mark_computed();
    made_.insert(array_of(y).storage_id());
  }
  ++found.calls;
}

void ReadChecker::observe(const Call& call) {
  if (call.inlined) return;
  while (seen_.size() < first_.reads.size() && first_.reads[seen_.size()].call == calls_) {
    const OutsideReads::Read& read = first_.reads[seen_.size()];
    const bool is_given = read.input < call.inputs.size() && call.inputs[read.input].defined();
    const Array array = is_given ? array_of(call.inputs[read.input]) : Array();
    seen_.push_back(
        {call.op.name, array, is_given && read.fingerprint != 0 ? fingerprint_of(array) : 0});
  }
  ++calls_;
}

void ReadChecker::require_same(absl::FunctionRef<Array(std::size_t)> tensor) const {
  if (calls_ != first_.calls) return;
  for (std::size_t k = 0; k < seen_.size(); ++k) {
    const OutsideReads::Read& read = first_.reads[k];
    if (read.fingerprint != 0
            ? read.fingerprint == seen_[k].fingerprint
            : is_same(read.number.defined() ? read.number : tensor(read.tensor), seen_[k].array))
      continue;
    fail(ErrorCode::kStaleValue, "the function given to checkpoint gave ", seen_[k].op,
         " another value as input ", read.input, " the second time; it must capture its tensors, ",
         "numbers and modules by value, not through this or a reference");
  }
}

}  // namespace twingrad::detail
