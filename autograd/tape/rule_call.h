// The one argument of every backward rule. A forward rule reads its saved values too.
#pragma once

#include <cstdint>

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

class Cotangents;

/// What a backward rule sees of its node, and where it puts the gradients. At least one input is
/// wanted and one cotangent present, so the rule of an op with one of each need not ask.
class RuleCall {
 public:
  /// What stays usable after the call.
  enum class Keep { kNothing, kNode, kHolder };

  /// `slots[i]` is where input i's gradient goes, or negative if it is not wanted. The saved values
  /// come from `holder`, which is the node unless it was recomputed.
  RuleCall(Node& node, Node& holder, Tensors&& grads, const std::int32_t* slots,
           Cotangents& cotangents, Keep keep);

  /// Makes `give` take each gradient in the shape and dtype that it has.
  void leave_broadcast() { undoes_broadcast_ = false; }

  const Op& op() const { return *node_.op; }
  const Attrs& attrs() const { return node_.attrs(); }
  std::size_t input_count() const { return node_.inputs.size(); }
  std::size_t output_count() const { return node_.outputs.size(); }
  DType output_dtype() const { return node_.outputs[0].dtype; }

  /// The cotangent of an output, with its shape and dtype. Undefined means zero.
  const Tensor& grad(std::size_t output = 0) const { return grads_[output]; }
  /// The first one, for its last use.
  Tensor take_grad() { return std::move(grads_[0]); }
  /// Undefined unless the op's `saves` kept it.
  const Tensor& input(std::size_t i) const { return saved_[i]; }
  const Tensor& output(std::size_t k = 0) const { return saved_[input_count() + k]; }

  bool wants(std::size_t i) const { return slots_[i] >= 0; }
  InputMask wanted() const;
  /// Of a wanted input.
  const Shape& input_shape(std::size_t i) const { return source(i).shape; }
  DType input_dtype(std::size_t i) const { return source(i).dtype; }
  Device input_device(std::size_t i) const { return node_.inputs[i].edge.node->device; }

  /// Adds to the gradient of input i, if that is wanted. The engine sums out broadcast dims and
  /// restores the dtype. An undefined gradient, like none at all, is zero.
  void give(std::size_t i, Tensor gradient);
  /// The same for one window of a wanted input. The engine joins all its windows at once.
  void give_window(std::size_t i, Tensor gradient, const Window& window);
  /// The same for `adjoint(gradient, index)`, which adds along `attrs().dim` at a checked index.
  void give_indexed(std::size_t i, Tensor gradient, const Tensor& index, const Op& adjoint);

 private:
  const Node::Output& source(std::size_t i) const {
    const Edge& edge = node_.inputs[i].edge;
    return edge.node->outputs[edge.output];
  }
  void unpack(Node& holder, Keep keep);

  Node& node_;
  Tensors grads_;
  SmallVector<Tensor, 6> saved_;
  const std::int32_t* slots_;
  Cotangents& cotangents_;
  bool undoes_broadcast_ = true;
};

/// The rule of an op that is constant wherever it is differentiable.
inline void zero_gradient(RuleCall& /*r*/) {}
/// That of a cast or a broadcast, since the engine gives a gradient its input's dtype and shape.
inline void pass_on(RuleCall& r) { r.give(0, r.grad()); }

[[noreturn]] void fail_freed(const Node& node);

}  // namespace twingrad::detail
