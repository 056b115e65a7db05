#include "twingrad/autograd/tape/linear_maps.h"

#include "twingrad/autograd/grad.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::detail {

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

// The backward pass is linear in its cotangents, so its own gradient for them is Jv, whatever their
// values.
TensorVector push_forward(const TensorVector& outputs, const TensorVector& inputs,
                          const TensorVector& tangents, bool create_graph) {
  require_one_each(tangents, "tangent", inputs, "input");
  TensorVector cotangents;
  for (const Tensor& y : outputs) {
    cotangents.push_back(can_vary(y) ? zeros_like(y, {.requires_grad = true}) : Tensor());
  }
  return pull_back(pull_back(outputs, inputs, cotangents, true, Hooks::kSkip), cotangents, tangents,
                   create_graph, Hooks::kSkip);
}

}  // namespace twingrad::detail
