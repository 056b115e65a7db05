#include "twingrad/autograd/plan.h"

#include <algorithm>
#include <limits>

namespace twingrad::detail {
namespace {

constexpr std::size_t kTypicalNodes = 32;

}  // namespace

Plan::Plan(std::span<const Tensor> outputs, std::span<const Tensor> targets) {
  found_.reserve(kTypicalNodes);
  input_slots_.reserve(2 * kTypicalNodes);
  shared_nodes_.reserve(outputs.size() + std::max(targets.size(), kTypicalNodes / 4));

  // No node that is older than every target can lead to one.
  std::uint64_t earliest = targets.empty() ? 0 : std::numeric_limits<std::uint64_t>::max();
  for (const Tensor& x : targets) earliest = std::min(earliest, edge_of(x).node->sequence);
  for (const Tensor& y : outputs) find_or_add_visit(edge_of(y).node.get());
  discover(earliest);

  for (const Tensor& x : targets) {
    const auto visit = shared_nodes_.find(edge_of(x).node.get());
    if (visit != shared_nodes_.end()) found_[visit->second].is_target = true;
  }
  for (std::size_t v = 0; targets.empty() && v < found_.size(); ++v) {
    found_[v].is_target = found_[v].node->is_leaf() && !found_[v].node->frozen;
  }
  prune_and_order();
}

bool Plan::reaches_others() const {
  return reaches_older_ || std::any_of(found_.begin(), found_.end(), [](const Visit& visit) {
           return visit.node->is_leaf() && !visit.is_target;
         });
}

std::int32_t Plan::slot_of(const Tensor& x) const {
  const auto visit = shared_nodes_.find(edge_of(x).node.get());
  return visit == shared_nodes_.end() ? kNoSlot : slot(visit->second, edge_of(x).output);
}

std::int32_t Plan::slot(std::int32_t visit, std::uint32_t output) const {
  if (visit < 0 || !(found_[visit].is_target || found_[visit].runs)) return kNoSlot;
  return found_[visit].first_slot + static_cast<std::int32_t>(output);
}

std::int32_t Plan::add_visit(Node* node) {
  found_.push_back({.node = node, .first_slot = slot_count_});
  slot_count_ += static_cast<std::int32_t>(node->outputs.size());
  return static_cast<std::int32_t>(found_.size() - 1);
}

std::int32_t Plan::find_or_add_visit(Node* node) {
  const auto [entry, is_new] = shared_nodes_.try_emplace(node, 0);
  if (is_new) entry->second = add_visit(node);
  return entry->second;
}

// Breadth first, with `found_` as the queue. For now, `input_slots_` holds indices into it.
void Plan::discover(std::uint64_t earliest) {
  // NOLINTNEXTLINE(modernize-loop-convert): the vector grows.
  for (std::size_t v = 0; v < found_.size(); ++v) {
    found_[v].first_input = static_cast<std::int32_t>(input_slots_.size());
    for (const Node::Input& input : found_[v].node->inputs) {
      const Ref<Node>& source = input.edge.node;
      if (!source || source->sequence < earliest) {
        input_slots_.push_back(kNoSlot);
        reaches_older_ = reaches_older_ || source;
      } else {
        // A node with one reference can be reached only this once, which spares most lookups.
        input_slots_.push_back(source.unique() ? add_visit(source.get())
                                               : find_or_add_visit(source.get()));
      }
    }
  }
}

void Plan::prune_and_order() {
  // Leaves go last, where they do not disturb an order that is often right already.
  std::vector<std::int32_t> order;
  order.reserve(found_.size());
  const auto count = static_cast<std::int32_t>(found_.size());
  for (std::int32_t v = 0; v < count; ++v) {
    if (!found_[v].node->is_leaf()) order.push_back(v);
  }
  const auto runs_before = [this](std::int32_t a, std::int32_t b) {
    return std::pair(found_[b].node->sequence, a) < std::pair(found_[a].node->sequence, b);
  };
  if (!std::is_sorted(order.begin(), order.end(), runs_before)) {
    std::sort(order.begin(), order.end(), runs_before);
  }
  for (std::int32_t v = 0; v < count; ++v) {
    if (found_[v].node->is_leaf()) order.push_back(v);
  }

  visits_.reserve(order.size());
  std::reverse(order.begin(), order.end());
  for (const std::int32_t v : order) {
    Visit& visit = found_[v];
    std::int32_t* entry = input_slots_.data() + visit.first_input;
    for (const Node::Input& input : visit.node->inputs) {
      *entry = slot(*entry, input.edge.output);
      visit.runs = *entry++ != kNoSlot || visit.runs;
    }
    if (visit.runs || visit.is_target) visits_.push_back(visit);
  }
  std::reverse(visits_.begin(), visits_.end());
}

}  // namespace twingrad::detail
