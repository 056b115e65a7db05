#include "twingrad/autograd/tape/recompute.h"

#include <algorithm>
#include <mutex>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {
namespace {

bool is_twin(const Node& a, const Node& b) {
  const auto alike = [](const Node::Output& x, const Node::Output& y) {
    return x.shape == y.shape && x.dtype == y.dtype;
  };
  return std::string_view(a.op->name) == b.op->name && a.inputs.size() == b.inputs.size() &&
         std::equal(a.outputs.begin(), a.outputs.end(), b.outputs.begin(), b.outputs.end(), alike);
}

[[noreturn]] void fail_stale(const Node& node, const Saved& saved, const char* role,
                             std::size_t index) {
  fail(ErrorCode::kStaleValue, role, " ", index, " of ", node.op->name, " (shape ",
       saved.array.shape(),
       saved.has_new_version() ? ") was changed in place" : ") was changed by the host",
       " after it was saved for the backward pass; change it after backward, or give ",
       node.op->name, " a clone");
}

template <bool (Saved::*IsChanged)() const>
void require_unchanged(const Node& node) {
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    if ((node.inputs[i].saved.*IsChanged)()) fail_stale(node, node.inputs[i].saved, "input", i);
  }
  for (std::size_t k = 0; k < node.outputs.size(); ++k) {
    if ((node.outputs[k].saved.*IsChanged)()) fail_stale(node, node.outputs[k].saved, "output", k);
  }
}

}  // namespace

Node& Recomputed::holder_for(Node& node) {
  std::shared_ptr<const Recomputable> stretch;
  if (node.extras) {
    const std::lock_guard lock(node.lock);
    stretch = node.extras->stretch;
  }
  if (!stretch) return node;
  const auto is_it = [&](const Done& done) { return done.stretch == stretch; };
  if (std::none_of(done_.begin(), done_.end(), is_it)) {
    std::erase_if(done_, [&](const Done& done) {
      return node.sequence < done.stretch->first_sequence ||
             node.sequence > done.stretch->last_sequence;
    });
    std::vector<Ref<Node>> twins = stretch->run(*this);
    done_.push_back({stretch, std::move(twins)});
  }
  const std::vector<Ref<Node>>& twins = std::find_if(done_.begin(), done_.end(), is_it)->twins;
  const std::size_t position = node.extras->position;
  if (position >= twins.size() || !is_twin(node, *twins[position])) {
    fail(ErrorCode::kStaleValue,
         "the function given to checkpoint ran other ops the second time, at ", node.op->name,
         "; it must depend only on its inputs and on what it captures by value");
  }
  return *twins[position];
}

void require_fresh(const Node& node, FreshStretches& known) {
  require_unchanged<&Saved::is_stale>(node);
  if (node.extras && node.extras->stretch && known.insert(node.extras->stretch.get()).second)
    node.extras->stretch->require_fresh(known);
}

void require_same_versions(const Node& node) { require_unchanged<&Saved::has_new_version>(node); }

}  // namespace twingrad::detail
