#include "twingrad/autograd/tape/tangents.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/chain.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/cotangents.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {
namespace {

// One call of a node's rule, in which input i's gradient has slot i.
struct LoneCall {
  template <class Wants>
  LoneCall(const HeldNode& held, Tensors&& cotangents, const Wants& wants)
      : sums(held.node.inputs.size()),
        rule(held.node, held.holder, std::move(cotangents), slots_for(held.node, wants), sums,
             RuleCall::Keep::kHolder) {}

  template <class Wants>
  const std::int32_t* slots_for(const Node& node, const Wants& wants) {
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      slots.push_back(wants(i) ? static_cast<std::int32_t>(i) : Plan::kNoSlot);
    return slots.data();
  }

  SmallVector<std::int32_t, 6> slots;
  Cotangents sums;
  RuleCall rule;
};

// As in a backward pass, a factor that is 0 absorbs an infinite tangent of the other.
Tensors by_leibniz(const RuleCall& r, Inputs tangents) {
  Tensor sum;
  for (const std::size_t i : {0, 1}) {
    if (!tangents[i].defined()) continue;
    Tensors factors;
    factors.resize(r.input_count());
    factors[i] = tangents[i];
    factors[1 - i] = r.input(1 - i);
    add_term(sum, r.op().has(kElementwise) ? chain_both(factors[i], factors[1 - i])
                                           : call(r.op(), borrow_all(factors), r.attrs()));
  }
  if (tangents.size() > 2) add_term(sum, tangents[2]);
  return {sum};
}

Tensors by_slopes(const HeldNode& held, const Tensors& tangents) {
  Tensors sums;
  for (std::size_t k = 0; k < held.node.outputs.size(); ++k) {
    Tensor& sum = sums.emplace_back();
    if (!is_floating(held.node.outputs[k].dtype)) continue;
    for (std::size_t i = 0; i < tangents.size(); ++i) {
      if (!tangents[i].defined()) continue;
      Tensor term = times_slope(held, i, k, tangents[i]);
      if (term.defined() && thread_state.checks_slopes.value_or(false) && held.node.has_saved) {
        const Tensor slope = times_slope(held, i, k, ones({}, {term.dtype(), term.device()}));
        term = slope.defined() ? chain_flat(term, as_constant(slope)) : term;
      }
      add_term(sum, term);
    }
  }
  return sums;
}

Tensors by_transposing(const HeldNode& held, const Tensors& tangents) {
  Tensors cotangents;
  TensorVector gradients;
  {
    const OwnGradMode recording(true);
    for (const Node::Output& y : held.node.outputs) {
      cotangents.push_back(is_differentiable(y.dtype)
                               ? zeros(y.shape, {y.dtype, held.node.device, true})
                               : Tensor());
    }
    LoneCall lone(held, Tensors(cotangents), [&](std::size_t i) { return tangents[i].defined(); });
    held.node.op->primitive.backward(lone.rule);
    for (std::size_t i = 0; i < tangents.size(); ++i)
      gradients.push_back(lone.sums.take(static_cast<std::int32_t>(i)));
  }
  return as_tensors(pull_back(gradients, {cotangents.begin(), cotangents.end()},
                              {tangents.begin(), tangents.end()}, is_grad_enabled(), Hooks::kSkip));
}

Tensors by_any_rule(const HeldNode& held, const Tensors& tangents) {
  const Op& op = *held.node.op;
  const auto rule = op.has(kBilinear) ? by_leibniz : op.primitive.forward;
  if (rule == nullptr)
    return is_diagonal(held.node) ? by_slopes(held, tangents) : by_transposing(held, tangents);
  const LoneCall lone(held, {}, [&](std::size_t i) { return tangents[i].defined(); });
  return rule(lone.rule, borrow_all(tangents));
}

}  // namespace

void add_term(Tensor& sum, const Tensor& term) {
  if (term.defined()) sum = sum.defined() ? add(sum, term) : term;
}

Tensor like_output(const Node::Output& y, const Tensor& tangent, bool is_wide) {
  if (!tangent.defined()) return tangent;
  const Tensor typed = cast(tangent, is_wide ? compute_type(y.dtype) : y.dtype);
  return typed.shape() == y.shape ? typed : broadcast_to(typed, y.shape);
}

Tensors tangents_through(const HeldNode& held, const Tensors& tangents, bool is_wide) {
  require_rule(*held.node.op);
  Tensors found;
  if (std::any_of(tangents.begin(), tangents.end(), std::mem_fn(&Tensor::defined)))
    found = by_any_rule(held, tangents);
  found.resize(held.node.outputs.size());
  for (std::size_t k = 0; k < found.size(); ++k)
    found[k] = like_output(held.node.outputs[k], found[k], is_wide);
  return found;
}

bool is_diagonal(const Node& node) {
  const auto is_complex_input = [](const Node::Input& x) {
    return x.edge.node && is_complex(x.edge.node->outputs[x.edge.output].dtype);
  };
  const auto is_complex_output = [](const Node::Output& y) { return is_complex(y.dtype); };
  return node.op->has(kElementwise) &&
         std::none_of(node.inputs.begin(), node.inputs.end(), is_complex_input) &&
         std::none_of(node.outputs.begin(), node.outputs.end(), is_complex_output);
}

Tensor times_slope(const HeldNode& held, std::size_t i, std::size_t k, const Tensor& tangent) {
  Tensors cotangents;
  cotangents.resize(held.node.outputs.size());
  cotangents[k] = tangent;
  LoneCall lone(held, std::move(cotangents), [=](std::size_t other) { return other == i; });
  lone.rule.leave_broadcast();
  held.node.op->primitive.backward(lone.rule);
  return lone.sums.take(static_cast<std::int32_t>(i));
}

std::vector<Tensor> with_zero_slopes(absl::FunctionRef<std::vector<Tensor>()> passes) {
  if (thread_state.checks_slopes) return passes();
  const absl::Cleanup restore = [] { thread_state.checks_slopes.reset(); };
  // Under a recorder, the host cannot look.
  if (capture() == nullptr) {
    thread_state.checks_slopes = false;
    std::vector<Tensor> results = passes();
    const auto has_nan = [](const Tensor& y) {
      return y.defined() && isnan(sum(as_constant(y))).item<bool>();
    };
    if (std::none_of(results.begin(), results.end(), has_nan)) return results;
  }
  thread_state.checks_slopes = true;
  return passes();
}

// The Jacobian is constant if the rule reads nothing that varies.
bool is_affine_in(const Op& op, InputMask inputs) {
  const Primitive& primitive = op.primitive;
  return primitive.backward != nullptr && primitive.backward != zero_gradient &&
         (primitive.saves(inputs) & (inputs | kOutputsBit)) == 0;
}

Tensors same_op(const RuleCall& r, Inputs tangents) {
  BorrowedList<Tensor> inputs{tangents[0]};
  for (std::size_t i = 1; i < r.input_count(); ++i) inputs.emplace_back(r.input(i));
  return call_all(r.op(), inputs, r.attrs());
}

}  // namespace twingrad::detail
