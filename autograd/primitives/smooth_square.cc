#include "twingrad/autograd/primitives/smooth_square.h"

#include <mutex>

#include "twingrad/autograd/graph/batching.h"
#include "twingrad/autograd/graph/reach.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/recompute.h"
#include "twingrad/autograd/tape/rule_call.h"

namespace twingrad::detail {
namespace {

// A recorded op, and the input through which it leads to a kink.
struct Link {
  Node* node;
  std::size_t input;

  friend bool operator==(const Link&, const Link&) = default;
};

// From the op with the kink, through `proportional` ops.
using Multiple = std::vector<Link>;

std::vector<Multiple> multiples_in(Node& node) {
  if (node.kink_depth == 1) return {{{&node, 0}}};
  std::vector<Multiple> found;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    Node* const source = node.inputs[i].edge.node.get();
    if (source == nullptr || source->kink_depth == 0 || source->kink_depth >= node.kink_depth ||
        (node.op->primitive.proportional & input_bit(i)) == 0)
      continue;
    for (Multiple& multiple : multiples_in(*source))
      found.emplace_back(std::move(multiple)).push_back({&node, i});
  }
  return found;
}

bool moves_elements(const Multiple& multiple) {
  return std::any_of(multiple.begin(), multiple.end(), [](const Link& link) {
    return link.node->kink_depth > 1 && !link.node->op->has(kElementwise) &&
           link.node->op->primitive.fusing.kind != Fusing::kCopy;
  });
}

bool is_freed(const Multiple& multiple) {
  return std::any_of(multiple.begin(), multiple.end(), [](const Link& link) {
    const std::lock_guard lock(link.node->lock);
    return link.node->freed;
  });
}

// Each at its place on the tape. One that was not saved is undefined.
Tensors saved_inputs(Node& node) {
  const Observer::Pause unseen;
  Recomputed recomputed;
  const Node& holder = recomputed.holder_for(node);
  const std::lock_guard lock(node.lock);
  Tensors inputs;
  for (std::size_t i = 0; i < node.inputs.size(); ++i) {
    const Array& array = holder.inputs[i].saved.array;
    inputs.push_back(array.defined() ? make_tensor(array, node.inputs[i].edge) : Tensor());
  }
  return inputs;
}

// As in norm(x) * norm(x).
bool is_same_kink(Node& a, Node& b) {
  if (&a == &b) return true;
  if (a.op != b.op || a.attrs() != b.attrs()) return false;
  const Tensors first = saved_inputs(a);
  const Tensors second = saved_inputs(b);
  return std::equal(first.begin(), first.end(), second.begin(), second.end(),
                    [](const Tensor& x, const Tensor& y) {
                      if (array_of(x).is_weak() && array_of(y).is_weak())
                        return number_in(array_of(x)).complex() == number_in(array_of(y)).complex();
                      return on_tape(x) && edge_of(x).node.get() == edge_of(y).node.get() &&
                             edge_of(x).output == edge_of(y).output;
                    });
}

// The same multiple of `x`, which stands in for the result with the kink.
Tensor applied(const Multiple& multiple, Tensor x) {
  for (const auto& [node, input] : std::span(multiple).subspan(1)) {
    const Node::Output& result = node->outputs[0];
    Tensors inputs = saved_inputs(*node);
    inputs[input] = std::move(x);
    for (Tensor& term : inputs) {
      if (!term.defined()) term = zeros({}, {result.dtype, node->device});
    }
    x = call(*node->op, borrow_all(inputs), node->attrs());
    if (x.shape() != result.shape) x = broadcast_to(x, result.shape);
  }
  return x;
}

// The term's gradient is 0 as well, so only a recorded pass computes it.
void square_at_zero_rule(RuleCall& r) {
  if (!is_grad_enabled()) return;
  const Op& kink = *r.attrs().payload.as<const Op*>();
  Tensors inputs;
  for (std::size_t i = 1; i < r.input_count(); ++i) inputs.push_back(r.input(i));
  const Tensor square = kink.primitive.smooth_square(borrow_all(inputs), r.attrs());
  if (!square.defined()) return;
  inputs[0] = as_constant(inputs[0]);
  const Tensor g = where(call(kink, borrow_all(inputs), r.attrs()) == 0, r.grad(), 0);
  r.give(1, pull_back({square}, {r.input(1)}, {g}, true, Hooks::kSkip)[0]);
}

// The norm of a 0-d sample names no dim, which would mean all dims of a batch.
Tensors batch_square_at_zero(const BatchCall& b) {
  const bool can_batch = b.sample_rank(1) > 0 || b.attrs.payload.as<const Op*>()->has(kElementwise);
  return can_batch ? batch_in_front(b) : Tensors();
}

Tensor square_at_zero(Node& kink) {
  static constexpr Op kSquareAtZero{
      .name = "square_at_zero",
      .primitive = {
          .view = [](const Array& zeros, const Attrs& /*attrs*/) { return zeros; },
          .saves = [](InputMask required) { return save_inputs(required) & ~input_bit(0); },
          .backward = square_at_zero_rule,
          .batch = batch_square_at_zero,
          .reach = reach_over_dims}};
  Tensors inputs = saved_inputs(kink);
  inputs.insert(0, zeros(kink.outputs[0].shape, {kink.outputs[0].dtype, kink.device}));
  Attrs attrs = kink.attrs();
  attrs.payload = std::make_shared<const Op*>(kink.op);
  return call(kSquareAtZero, borrow_all(inputs), attrs);
}

}  // namespace

Tensor add_curvature(Tensor product, const Tensor& a, const Tensor& b) {
  for (const Multiple& first : multiples_in(*edge_of(a).node)) {
    for (const Multiple& second : multiples_in(*edge_of(b).node)) {
      if (is_freed(first) || is_freed(second)) continue;
      const bool meet = first == second || (!moves_elements(first) && !moves_elements(second) &&
                                            is_same_kink(*first[0].node, *second[0].node));
      if (!meet) continue;
      const Tensor zero = square_at_zero(*first[0].node);
      Tensor term = applied(first, zero);
      if (second.size() > 1) term = call(op<"mul">(), {term, applied(second, ones_like(zero))});
      // An infinite factor makes NaN of the zeros.
      if (first.size() + second.size() > 2) term = where(isnan(term), 0, term);
      product = product + cast(term, product.dtype());
    }
  }
  return product;
}

}  // namespace twingrad::detail
