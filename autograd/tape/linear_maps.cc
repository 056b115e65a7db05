#include "twingrad/autograd/tape/linear_maps.h"

#include <algorithm>
#include <mutex>

#include "twingrad/autograd/grad.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/forward_sweep.h"

namespace twingrad::detail {
namespace {

Tensor tangent_for(const Tensor& x, const Tensor& given, std::size_t i) {
  if (!given.defined() || !on_tape(x)) return {};
  if (kind(given.dtype()) > kind(x.dtype()))
    fail(ErrorCode::kDType, "input ", i, " is ", x.dtype(), ", but its tangent is ", given.dtype());
  if (given.device() != x.device()) {
    fail(ErrorCode::kDevice, "input ", i, " is on ", x.device(), ", but its tangent is on ",
         given.device());
  }
  return cast(is_grad_enabled() ? given : as_constant(given), x.dtype());
}

// As with `grad`, each derivative has storage of its own, and a recorded one is on the tape of the
// inputs even if it is constant.
std::vector<Series> owned_series(const TensorVector& outputs, const TensorVector& inputs,
                                 const TensorVector& tangents, int order, bool create_graph) {
  const OwnGradMode mode(create_graph);
  require_one_each(tangents, "tangent", inputs, "input");
  TensorVector seeds;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    seeds.push_back(tangent_for(inputs[i], tangents[i], i));
  std::vector<Series> found = sweep_forward(outputs, inputs, seeds, order);
  const TensorVector anchors = create_graph ? those_on_tape(inputs) : TensorVector();
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    found[k].resize(order);
    if (!can_vary(outputs[k])) continue;
    for (Tensor& d : found[k]) {
      if (!d.defined()) d = zeros_like(outputs[k]);
      if (!TensorImpl::of(d).unique() || !array_of(d).is_exclusive()) d = clone(d);
      for (const Tensor& x : anchors) {
        if (x.device() == d.device()) d = call(op<"anchor">(), {d, x});
      }
    }
  }
  return found;
}

}  // namespace

bool can_vary(const Tensor& x) { return x.defined() && is_differentiable(x.dtype()); }

TensorVector those_on_tape(TensorVector tensors) {
  std::erase_if(tensors, [](const Tensor& x) { return !on_tape(x); });
  return tensors;
}

void require_one_each(const TensorVector& vectors, const char* name, const TensorVector& of,
                      const char* role) {
  if (vectors.size() != of.size()) {
    fail(ErrorCode::kInvalidArgument, "got ", vectors.size(), " ", name, "s for ", of.size(), " ",
         role, "s");
  }
  for (std::size_t i = 0; i < of.size(); ++i) {
    if (!vectors[i].defined() || !of[i].defined() || vectors[i].shape() == of[i].shape()) continue;
    fail(ErrorCode::kShape, role, " ", i, " has shape ", of[i].shape(), ", but its ", name,
         " has shape ", vectors[i].shape());
  }
}

TensorVector pull_back(const TensorVector& outputs, const TensorVector& inputs,
                       const TensorVector& cotangents, bool create_graph, Hooks hooks) {
  GradOptions options{.retain_graph = true, .create_graph = create_graph, .allow_unused = true};
  TensorVector roots;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    if (!on_tape(outputs[k]) || !cotangents[k].defined()) continue;
    roots.push_back(outputs[k]);
    options.grad_outputs.emplace_back(cotangents[k]);
  }
  const TensorVector found =
      roots.empty() ? TensorVector() : gradients_of(roots, those_on_tape(inputs), options, hooks);
  TensorVector gradients;
  auto next = found.begin();
  for (const Tensor& x : inputs) {
    if (on_tape(x) && !roots.empty()) {
      gradients.push_back(*next++);
    } else if (can_vary(x)) {
      gradients.push_back(create_graph ? call(op<"anchor">(), {zeros_like(x), x}) : zeros_like(x));
    } else {
      gradients.emplace_back();
    }
  }
  return gradients;
}

TensorVector push_forward(const TensorVector& outputs, const TensorVector& inputs,
                          const TensorVector& tangents, bool create_graph) {
  return with_zero_slopes([&] {
    TensorVector first;
    for (Series& series : owned_series(outputs, inputs, tangents, 1, create_graph))
      first.push_back(std::move(series[0]));
    return first;
  });
}

TensorVector derivatives_along(const Tensor& y, const Tensor& x, const Tensor& v, int order,
                               bool create_graph) {
  if (order == 1) return push_forward({y}, {x}, {v}, create_graph);
  return std::move(owned_series({y}, {x}, {v}, order, create_graph)[0]);
}

bool may_push_forward(const TensorVector& outputs, const TensorVector& inputs) {
  const Plan plan(those_on_tape(outputs), those_on_tape(inputs));
  return std::none_of(plan.visits().begin(), plan.visits().end(), [](const Plan::Visit& visit) {
    Node& node = *visit.node;
    const std::lock_guard lock(node.lock);
    return (node.extras && !node.extras->hooks.empty()) ||
           (visit.runs && node.op->primitive.custom_kernel != nullptr &&
            node.op->primitive.forward == nullptr);
  });
}

}  // namespace twingrad::detail
