#include "twingrad/autograd/tape/plan.h"

#include <algorithm>
#include <limits>

namespace twingrad::detail {
namespace {

constexpr std::size_t kTypicalNodes = 32;

std::int64_t key_of(const Node* node) { return reinterpret_cast<std::intptr_t>(node); }

}  // namespace

Plan::Plan(std::span<const Tensor> outputs, std::span<const Tensor> targets)
    : shared_nodes_(outputs.size() + std::max(targets.size(), kTypicalNodes / 4)) {
  found_.reserve(kTypicalNodes);
  input_slots_.reserve(2 * kTypicalNodes);

  // No node that is older than every target can lead to one.
  std::uint64_t earliest = targets.empty() ? 0 : std::numeric_limits<std::uint64_t>::max();
  for (const Tensor& x : targets) earliest = std::min(earliest, edge_of(x).node->sequence);
  for (const Tensor& y : outputs) find_or_add_visit(edge_of(y).node.get());
  discover(earliest);

  for (const Tensor& x : targets) {
    const std::int32_t* const visit = visit_of(x);
    if (visit != nullptr) found_[*visit].is_target = true;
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

const std::int32_t* Plan::visit_of(const Tensor& x) const {
  return shared_nodes_.find(key_of(edge_of(x).node.get()));
}

std::int32_t Plan::slot_of(const Tensor& x) const {
  const std::int32_t* const entry = visit_of(x);
  if (entry == nullptr) return kNoSlot;
  const Visit& visit = found_[*entry];
  if (!visit.is_target && !visit.runs) return kNoSlot;
  return visit.first_slot + static_cast<std::int32_t>(edge_of(x).output);
}

// The nodes of a long tape are out of cache, so all that the order needs is copied at this one
// look.
std::int32_t Plan::add_visit(Node* node) {
  Visit& visit = found_.emplace_back();
  visit.node = node;
  visit.sequence = node->is_leaf() ? 0 : node->sequence;
  visit.first_slot = slot_count_;
  visit.end_slot = slot_count_ += static_cast<std::int32_t>(node->outputs.size());
  return static_cast<std::int32_t>(found_.size() - 1);
}

std::int32_t Plan::find_or_add_visit(Node* node) {
  const auto [visit, is_new] = shared_nodes_.emplace(key_of(node));
  if (is_new) visit = add_visit(node);
  return visit;
}

// Breadth first, with `found_` as the queue.
void Plan::discover(std::uint64_t earliest) {
  // NOLINTNEXTLINE(modernize-loop-convert): the vector grows.
  for (std::size_t v = 0; v < found_.size(); ++v) {
    found_[v].first_input = static_cast<std::int32_t>(input_slots_.size());
    for (const Node::Input& input : found_[v].node->inputs) {
      const Ref<Node>& source = input.edge.node;
      if (!source || source->sequence < earliest) {
        input_slots_.push_back(kNoSlot);
        reaches_older_ = reaches_older_ || source;
        continue;
      }
      // A node with one reference can be reached only this once, which spares most lookups.
      const std::int32_t visit =
          source.unique() ? add_visit(source.get()) : find_or_add_visit(source.get());
      input_slots_.push_back(found_[visit].first_slot +
                             static_cast<std::int32_t>(input.edge.output));
    }
    found_[v].end_input = static_cast<std::int32_t>(input_slots_.size());
  }
}

void Plan::prune_and_order() {
  // Leaves go last, where they do not disturb an order that is often right already.
  PooledVector<Visit*> order;
  order.reserve(found_.size());
  for (const bool leaves : {false, true}) {
    for (Visit& visit : found_) {
      if ((visit.sequence == 0) == leaves) order.push_back(&visit);
    }
  }
  const auto runs_before = [](const Visit* a, const Visit* b) {
    return a->sequence != b->sequence ? a->sequence > b->sequence : a < b;
  };
  if (!std::is_sorted(order.begin(), order.end(), runs_before)) {
    std::sort(order.begin(), order.end(), runs_before);
  }

  PooledVector<std::uint8_t> is_wanted(slot_count_);
  for (std::size_t k = order.size(); k-- > 0;) {
    Visit& visit = *order[k];
    for (std::int32_t i = visit.first_input; i < visit.end_input; ++i) {
      std::int32_t& slot = input_slots_[i];
      if (slot != kNoSlot && is_wanted[slot] == 0) slot = kNoSlot;
      visit.runs = visit.runs || slot != kNoSlot;
    }
    if (!visit.runs && !visit.is_target) continue;
    for (std::int32_t slot = visit.first_slot; slot < visit.end_slot; ++slot) is_wanted[slot] = 1;
  }
  visits_.reserve(order.size());
  for (const Visit* visit : order) {
    if (visit->runs || visit->is_target) visits_.push_back(*visit);
  }
}

}  // namespace twingrad::detail
