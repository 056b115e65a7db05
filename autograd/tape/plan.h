// Chooses the nodes that a backward pass must run, and their order.
#pragma once

#include <cstdint>
#include <span>

#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/containers/integer_map.h"
#include "twingrad/core/containers/pooled_vector.h"

namespace twingrad::detail {

/// The part of a tape that lies between some outputs and some targets, in the order to run it. A
/// plan writes nothing to the nodes, so several threads can sweep shared ones at once.
class Plan {
 public:
  static constexpr std::int32_t kNoSlot = -1;

  struct Visit {
    Node* node = nullptr;
    std::uint64_t sequence = 0;   ///< The node's, or 0 for a leaf.
    std::int32_t first_slot = 0;  ///< Output k's cotangent has slot `first_slot + k`.
    std::int32_t end_slot = 0;
    std::int32_t first_input = 0;  ///< Where its inputs lie in `input_slots_`.
    std::int32_t end_input = 0;
    bool is_target = false;
    bool runs = false;  ///< Whether a target lies behind it.
  };

  /// With no targets, every leaf that requires gradients is one.
  Plan(std::span<const Tensor> outputs, std::span<const Tensor> targets);

  /// The nodes that run or are targets. Each comes before all that it depends on.
  std::span<const Visit> visits() const { return visits_; }
  /// Whether the outputs depend on any variable but the targets, or on one behind them.
  bool reaches_others() const;
  std::size_t slot_count() const { return slot_count_; }
  /// For each of the node's inputs, the slot of its gradient, or `kNoSlot` if that is not wanted.
  const std::int32_t* input_slots(const Visit& visit) const {
    return input_slots_.data() + visit.first_input;
  }
  /// For one of the outputs or targets: `kNoSlot` if it is on no path between the two.
  std::int32_t slot_of(const Tensor& x) const;

 private:
  /// Null if the search did not reach it.
  const std::int32_t* visit_of(const Tensor& x) const;
  std::int32_t add_visit(Node* node);
  std::int32_t find_or_add_visit(Node* node);
  void discover(std::uint64_t earliest);
  void prune_and_order();

  PooledVector<Visit> found_;
  PooledVector<Visit> visits_;
  PooledVector<std::int32_t> input_slots_;
  IntegerMap<std::int32_t> shared_nodes_;  // The visit for a node's address.
  std::int32_t slot_count_ = 0;
  bool reaches_older_ = false;
};

}  // namespace twingrad::detail
