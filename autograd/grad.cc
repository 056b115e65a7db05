// `grad` and `Tensor::backward`: what comes before a sweep, and what happens to its results.
#include "twingrad/autograd/grad.h"

#include <algorithm>
#include <array>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/autograd/tape/sweep.h"

namespace twingrad {

using namespace detail;

namespace {

// "the output", or "output 2" among several.
std::string nth(const char* role, std::size_t index, std::size_t count) {
  return count == 1 ? text("the ", role) : text(role, " ", index);
}

Tensor seed_for(const Value& value, const Value& cotangent, const std::string& name) {
  const Tensor& output = value.stored();
  const Tensor given = stored_like(value, cotangent, name);
  if (!given.defined()) {
    if (value.is_sparse()) {
      fail(ErrorCode::kShape, name, " is sparse; reduce it, as with sum, or pass its cotangent");
    }
    if (output.numel() != 1 || is_complex(output.dtype())) {
      fail(is_complex(output.dtype()) ? ErrorCode::kDType : ErrorCode::kShape, name, " is ",
           output.dtype(), " of shape ", output.shape(),
           ", not one real number; reduce it to one, as with sum, or pass its cotangent");
    }
    return ones_like(output);
  }
  if (kind(given.dtype()) > kind(output.dtype())) {
    fail(ErrorCode::kDType, name, " is ", output.dtype(), ", but its cotangent is ", given.dtype());
  }
  if (given.device() != output.device()) {
    fail(ErrorCode::kDevice, name, " is on ", output.device(), ", but its cotangent is on ",
         given.device());
  }
  return cast(given, output.dtype());
}

std::vector<Tensor> seeds_for(std::span<const Value> outputs, std::span<const Value> given) {
  if (outputs.empty()) fail(ErrorCode::kInvalidArgument, "got no outputs");
  if (!given.empty() && given.size() != outputs.size()) {
    fail(ErrorCode::kInvalidArgument, "got ", given.size(), " cotangents for ", outputs.size(),
         " outputs");
  }
  std::vector<Tensor> seeds;
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::string name = nth("output", k, outputs.size());
    checked_array(outputs[k].stored());
    if (!on_tape(outputs[k].stored())) {
      fail(ErrorCode::kNoGradient, name, " is on no tape; call requires_grad_() on the inputs ",
           "before computing it, outside any NoGradGuard, or, if it is a gradient, ",
           "compute it with create_graph");
    }
    seeds.push_back(seed_for(outputs[k], given.empty() ? Value() : given[k], name));
  }
  return seeds;
}

void require_variables(std::span<const Tensor> inputs) {
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    checked_array(inputs[i]);
    if (on_tape(inputs[i])) continue;
    fail(ErrorCode::kNoGradient, nth("input", i, inputs.size()),
         " does not require gradients; call requires_grad_() on it before using it");
  }
}

// A gradient may be a broadcast view, or shared with another; the caller gets one to keep.
Tensor owned(Tensor gradient, const Node& node, std::uint32_t output) {
  const Node::Output& like = node.outputs[output];
  if (!gradient.defined()) return zeros(like.shape, {.dtype = like.dtype, .device = node.device});
  const bool is_own = TensorImpl::of(gradient).unique() && array_of(gradient).is_exclusive();
  return is_own && (is_grad_enabled() || !edge_of(gradient).node) ? std::move(gradient)
                                                                  : clone(gradient);
}

}  // namespace

std::vector<Tensor> detail::gradients_of(const ValueList& outputs,
                                         const std::vector<Tensor>& inputs,
                                         const GradOptions& options, Hooks hooks) {
  const CallScope scope("grad");
  const OwnGradMode mode(options.create_graph);
  const BackwardGuard path(options.backward.value_or(thread_state.path));
  std::vector<Tensor> seeds = seeds_for(outputs, options.grad_outputs);
  require_variables(inputs);
  if (inputs.empty()) return {};
  if (capture() != nullptr) capture()->differentiates_for(inputs);

  const std::vector<Tensor> roots = stored_in(outputs);
  const Plan plan(roots, inputs);
  for (std::size_t i = 0; i < inputs.size() && !options.allow_unused; ++i) {
    if (plan.slot_of(inputs[i]) != Plan::kNoSlot) continue;
    fail(ErrorCode::kNoGradient, "no recorded op leads from ", nth("input", i, inputs.size()),
         " to the output; if that is intended, set allow_unused to get zeros");
  }
  std::vector<Tensor> by_slot = sweep(plan, roots, std::move(seeds),
                                      options.retain_graph.value_or(options.create_graph), hooks);

  std::vector<Tensor> gradients;
  gradients.reserve(inputs.size());
  for (const Tensor& x : inputs) {
    const std::int32_t slot = plan.slot_of(x);
    gradients.push_back(slot == Plan::kNoSlot ? Tensor() : by_slot[slot]);
  }
  by_slot.clear();
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tensor& gradient = gradients[i];
    const Edge& edge = edge_of(inputs[i]);
    gradient = owned(std::move(gradient), *edge.node, edge.output);
    if (options.create_graph) gradient = call(op<"anchor">(), {gradient, inputs[i]});
  }
  return gradients;
}

std::vector<Tensor> grad(const ValueList& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options) {
  if (!options.create_graph) thread_state.escaped = true;
  return gradients_of(outputs, inputs, options, Hooks::kRun);
}

std::vector<Tensor> grad(const ValueList& outputs, std::initializer_list<Tensor> inputs,
                         const GradOptions& options) {
  return grad(outputs, std::vector<Tensor>(inputs), options);
}

Tensor grad(const ValueList& outputs, const Tensor& input, const GradOptions& options) {
  return std::move(grad(outputs, {input}, options)[0]);
}

std::vector<Value> grad(const ValueList& outputs, const std::vector<Value>& inputs,
                        const GradOptions& options) {
  return storing(inputs, grad(outputs, stored_in(inputs), options));
}

std::vector<Value> grad(const ValueList& outputs, std::initializer_list<Value> inputs,
                        const GradOptions& options) {
  return grad(outputs, std::vector<Value>(inputs), options);
}

std::vector<SparseTensor> grad(const ValueList& outputs, const std::vector<SparseTensor>& inputs,
                               const GradOptions& options) {
  return each_as<SparseTensor>(
      grad(outputs, std::vector<Value>(inputs.begin(), inputs.end()), options));
}

std::vector<SparseTensor> grad(const ValueList& outputs, std::initializer_list<SparseTensor> inputs,
                               const GradOptions& options) {
  return grad(outputs, std::vector<SparseTensor>(inputs), options);
}

SparseTensor grad(const ValueList& outputs, const SparseTensor& input, const GradOptions& options) {
  return grad(outputs, Value(input), options).sparse();
}

Value grad(const ValueList& outputs, const Value& input, const GradOptions& options) {
  return input.storing(grad(outputs, input.stored(), options));
}

void Tensor::backward() const { backward(BackwardOptions{}); }

void Tensor::backward_from(const Tensor& gradient) const {
  const CallScope scope("backward");
  checked_array(gradient);
  backward({.gradient = gradient});
}

void Tensor::backward(const BackwardOptions& options) const {
  const CallScope scope("backward");
  const NoGradGuard mode;
  const BackwardGuard path(options.backward.value_or(thread_state.path));
  const std::span<const Tensor> outputs(this, 1);
  std::vector<Tensor> seeds =
      seeds_for(std::array{Value(*this)}, std::array{Value(options.gradient)});
  require_variables(options.inputs);
  if (!std::all_of(options.inputs.begin(), options.inputs.end(), std::mem_fn(&Tensor::is_leaf))) {
    fail(ErrorCode::kInvalidArgument, "only leaves accumulate gradients; for others, use grad");
  }

  const Plan plan(outputs, options.inputs);
  std::vector<Tensor> by_slot =
      sweep(plan, outputs, std::move(seeds), options.retain_graph, Hooks::kRun);

  // Whatever can fail comes before the first leaf changes.
  std::vector<std::pair<Node*, Tensor>> updates;
  for (const Plan::Visit& visit : plan.visits()) {
    if (!visit.is_target) continue;
    kernel_on(visit.node->device, op<"add">());
    updates.emplace_back(visit.node, owned(std::move(by_slot[visit.first_slot]), *visit.node, 0));
  }
  for (const auto& [leaf, gradient] : updates) array_of(gradient).settle();
  for (const auto& [leaf, gradient] : updates) accumulate_grad(*leaf, array_of(gradient));
}

TensorList::TensorList(const Tensor& tensor) : std::vector<Tensor>{tensor} {}
TensorList::TensorList(std::initializer_list<Tensor> tensors) : std::vector<Tensor>(tensors) {}
TensorList::TensorList(std::vector<Tensor> tensors) : std::vector<Tensor>(std::move(tensors)) {}

}  // namespace twingrad
