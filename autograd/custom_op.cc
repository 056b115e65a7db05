// A custom op becomes ordinary op records. With a composite and a backward, it gets a backward op
// NAME_grad, whose kernel is the user's backward and whose composite differentiates the user's.
#include "twingrad/autograd/custom_op.h"

#include <algorithm>
#include <optional>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/autograd/transforms.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {
namespace detail {

struct CustomDefinition : std::enable_shared_from_this<CustomDefinition> {
  std::string name;
  std::string grad_name;
  std::string opaque_name;
  CustomOpParts parts;
  Op forward;
  Op grad;
  /// Stands behind a gradient that the tape could not follow, and has no derivative.
  Op opaque;
};

namespace {

// One call's `Attrs::payload`, which also keeps the records alive for the tape.
struct Invocation {
  std::shared_ptr<const CustomDefinition> definition;
  std::any attributes;
  /// For each input, its pattern and layout; the pattern of a dense one is undefined.
  std::vector<std::pair<SparsePattern, Layout>> forms;
  mutable std::any state;
  /// Whether the kernel left a tensor behind, which the backward may read and the tape cannot
  /// follow.
  mutable bool left_tensors = false;
};

}  // namespace

struct CustomFrame {
  const Invocation& invocation;
  TensorVector inputs{};
  TensorVector outputs{};
  TensorVector grads{};
  InputMask wanted = 0;
};

namespace {

constexpr std::size_t kMostInputs = 30;

const Invocation& invocation_in(const Attrs& attrs) { return attrs.payload.as<Invocation>(); }

Payload fresh_invocation(const Attrs& attrs) {
  const Invocation& old = invocation_in(attrs);
  return std::make_shared<Invocation>(Invocation{old.definition, old.attributes, old.forms, {}});
}

Value input_as_given(const CustomFrame& frame, std::size_t i) {
  const auto& [pattern, layout] = frame.invocation.forms[i];
  if (pattern.defined()) return make_sparse(pattern, frame.inputs[i], layout);
  return frame.inputs[i];
}

std::vector<Value> run_part(const CustomPart& part, CustomFrame& frame) {
  const CallbackScope scope;
  CustomCall call(frame);
  return part(call);
}

Tensors as_tensors(const TensorVector& values) {
  Tensors tensors;
  tensors.append(values.begin(), values.end());
  return tensors;
}

Tensors checked_outputs(const std::vector<Value>& outputs, const char* part) {
  if (outputs.empty() ||
      !std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Value::defined))) {
    fail(ErrorCode::kInvalidArgument, "the ", part, " must return one or more defined tensors");
  }
  return as_tensors(each_as<Tensor>(outputs));
}

void make_plain(TensorVector& tensors) {
  for (Tensor& x : tensors) x = x.defined() ? contiguous(x.detach()) : x;
}

// Notices a tensor that a kernel got or made, and that something else still holds when it has
// returned. Of the kernel's own results, it keeps none alive.
class Leftovers final : public Observer {
 public:
  explicit Leftovers(TensorVector inputs) : given_(std::move(inputs)) {
    std::erase_if(given_, [](const Tensor& x) { return !can_vary(x); });
    for (const Tensor& x : given_) given_storage_.insert(array_of(x).storage_id());
  }

  /// The caller has let go of the inputs, and the outputs share nothing.
  bool any_but(const Tensors& outputs) {
    for (const Tensor& y : outputs) made_.erase(array_of(y).storage_id());
    return std::any_of(made_.begin(), made_.end(),
                       [](const auto& entry) { return !entry.second.expired(); }) ||
           std::any_of(given_.begin(), given_.end(),
                       [](const Tensor& x) { return !TensorImpl::of(x).unique(); });
  }

 private:
  // Freed storage soon gives its address to new storage, so `made_` stays small.
  void observe(const Call& call) override {
    for (const Tensor& y : call.outputs) {
      if (call.inlined || !can_vary(y)) continue;
      const Array& array = array_of(y);
      if (given_storage_.contains(array.storage_id())) {
        given_.push_back(y);
      } else if (call.op.primitive.view == nullptr) {
        made_[array.storage_id()] = array.watch_storage();
      }
    }
  }

  TensorVector given_;  // The inputs, and views of them.
  HashSet<const void*> given_storage_;
  HashMap<const void*, std::weak_ptr<const void>> made_;
};

// Without a kernel, the composite gives the value that the backward belongs to.
Tensors forward_kernel(Inputs in, const Attrs& attrs) {
  const Observer::Pause unseen;
  CustomFrame frame{invocation_in(attrs), {in.begin(), in.end()}};
  const CustomOpParts& parts = frame.invocation.definition->parts;
  make_plain(frame.inputs);
  // Only a backward with no composite behind it is ever recorded.
  std::optional<Leftovers> leftovers;
  if (parts.backward && !parts.composite) leftovers.emplace(frame.inputs);
  Tensors outputs = checked_outputs(run_part(parts.kernel ? parts.kernel : parts.composite, frame),
                                    parts.kernel ? "kernel" : "composite");
  frame.inputs.clear();
  for (Tensor& y : outputs) {
    if (would_record({y})) {
      fail(ErrorCode::kNoGradient, frame.invocation.definition->name,
           " captures a tensor that requires gradients, which would get none; pass it as an input");
    }
    y = exclusive(std::move(y));
    array_of(y).end_host_access();
  }
  if (leftovers) frame.invocation.left_tensors = leftovers->any_but(outputs);
  return outputs;
}

Tensors forward_composite(Inputs in, const Attrs& attrs) {
  CustomFrame frame{invocation_in(attrs), {in.begin(), in.end()}};
  return checked_outputs(run_part(frame.invocation.definition->parts.composite, frame),
                         "composite");
}

// The user's gradients, each in the shape and dtype of its input, or undefined if not wanted.
TensorVector run_backward(CustomFrame& frame) {
  const std::string& name = frame.invocation.definition->name;
  if (!is_grad_enabled()) {
    for (TensorVector* tensors : {&frame.inputs, &frame.outputs, &frame.grads})
      make_plain(*tensors);
  }
  const std::vector<Value> returned = run_part(frame.invocation.definition->parts.backward, frame);
  TensorVector gradients = stored_in(returned);
  if (gradients.size() != frame.inputs.size()) {
    fail(ErrorCode::kInvalidArgument, "the backward of ", name, " must return ",
         frame.inputs.size(), " gradients, one for each input, but returned ", gradients.size());
  }
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    const Tensor& x = frame.inputs[i];
    Tensor& g = gradients[i];
    if (returned[i].is_sparse() && x.defined()) {
      g = stored_like(input_as_given(frame, i), returned[i], text("input ", i), "gradient");
    }
    if ((frame.wanted & input_bit(i)) == 0) {
      g = Tensor();
    } else if (!g.defined()) {
      g = zeros_like(x);
    } else if (g.device() != x.device()) {
      fail(ErrorCode::kDevice, "the backward of ", name, " returned a gradient on ", g.device(),
           " for input ", i, ", which is on ", x.device());
    } else if (broadcasts_to(x.shape(), g.shape())) {
      g = cast(g.shape() == x.shape() ? g : sum_to(g, x.shape()), x.dtype());
    } else {
      fail(ErrorCode::kShape, "the backward of ", name, " returned shape ", g.shape(),
           " for input ", i, ", of shape ", x.shape());
    }
  }
  return gradients;
}

// NAME_grad takes the inputs, then the outputs, then their cotangents.
CustomFrame backward_frame(Inputs in, const Attrs& attrs) {
  const Invocation& invocation = invocation_in(attrs);
  const auto* const outputs = in.begin() + invocation.forms.size();
  const auto* const grads = outputs + (in.end() - outputs) / 2;
  return {invocation, {in.begin(), outputs}, {outputs, grads}, {grads, in.end()}, attrs.wanted};
}

Tensors grad_kernel(Inputs in, const Attrs& attrs) {
  const Observer::Pause unseen;
  const NoGradGuard no_grad;
  CustomFrame frame = backward_frame(in, attrs);
  TensorVector gradients = run_backward(frame);
  for (Tensor& g : gradients) g = g.defined() ? exclusive(std::move(g)) : g;
  return as_tensors(gradients);
}

Tensors grad_composite(Inputs in, const Attrs& attrs) {
  const CustomFrame frame = backward_frame(in, attrs);
  const auto composite = [&](const TensorVector& inputs) {
    const Tensors outputs = forward_composite(borrow_all(inputs), attrs);
    return TensorVector(outputs.begin(), outputs.end());
  };
  TensorVector gradients =
      vjp(composite, frame.inputs, frame.grads, {.create_graph = would_record(in)}).derivative;
  for (std::size_t i = 0; i < gradients.size(); ++i) {
    if (!attrs.wants(i)) gradients[i] = Tensor();
  }
  return as_tensors(gradients);
}

// Whatever the backward takes off the tape would be a constant to the next derivative.
Tensors recorded_backward(Inputs in, const Attrs& attrs) {
  if (capture() != nullptr) capture()->inlines_backward();
  CustomFrame frame = backward_frame(in, attrs);
  // A `grad` in the backward must not follow one input into another, or into a cotangent.
  for (Tensor& x : frame.inputs) x = x.defined() && on_tape(x) ? alias(x) : x;
  const bool outer = std::exchange(thread_state.escaped, false);
  Tensors gradients = as_tensors(run_backward(frame));
  const bool escaped = std::exchange(thread_state.escaped, outer) || frame.invocation.left_tensors;
  if (escaped) {
    refuse_in_capture(
        "under create_graph, a custom backward that uses saved state or detaches needs a "
        "composite");
  }
  for (Tensor& g : gradients) {
    if (!escaped || !g.defined() || !would_record(in)) continue;
    BorrowedList<Tensor> sources{g};
    sources.append(in.begin(), in.end());
    g = call(frame.invocation.definition->opaque, sources, attrs);
  }
  return gradients;
}

void custom_rule(RuleCall& r) {
  TensorVector in;
  for (std::size_t i = 0; i < r.input_count(); ++i) in.push_back(r.input(i));
  for (std::size_t k = 0; k < r.output_count(); ++k) in.push_back(r.output(k));
  for (std::size_t k = 0; k < r.output_count(); ++k) {
    const bool is_zero = !r.grad(k).defined() && is_differentiable(r.output(k).dtype());
    in.push_back(is_zero ? zeros_like(r.output(k)) : r.grad(k));
  }
  Attrs attrs = r.attrs();
  attrs.wanted = r.wanted();
  const CustomDefinition& definition = *invocation_in(attrs).definition;
  // A compiled function replays the backward as one op, unless that must itself be differentiated.
  const bool as_op =
      definition.parts.composite || (capture() != nullptr && !would_record(borrow_all(in)));
  Tensors gradients = as_op ? call_all(definition.grad, borrow_all(in), attrs)
                            : recorded_backward(borrow_all(in), attrs);
  for (std::size_t i = 0; i < gradients.size(); ++i) r.give(i, std::move(gradients[i]));
}

const Tensor& element(const TensorVector& tensors, std::size_t i, const char* what) {
  if (i < tensors.size()) return tensors[i];
  const CallScope scope("CustomCall");
  fail(ErrorCode::kIndex, "there is no ", what, " ", i, " here, where there are ", tensors.size());
}

}  // namespace

void fail_any_cast(const char* what, const std::any& held) {
  const CallScope scope("CustomCall");
  fail(ErrorCode::kInvalidArgument, "asked for ", what,
       held.has_value() ? " as another type than was given" : ", but there is none");
}

}  // namespace detail

using namespace detail;

const std::vector<Tensor>& CustomCall::inputs() const { return frame_.inputs; }
const Tensor& CustomCall::input(std::size_t i) const { return element(frame_.inputs, i, "input"); }
SparseTensor CustomCall::sparse_input(std::size_t i) const {
  const CallScope scope("CustomCall");
  input(i);
  return input_as_given(frame_, i).sparse();
}
const Tensor& CustomCall::output(std::size_t k) const {
  return element(frame_.outputs, k, "output");
}
const Tensor& CustomCall::grad(std::size_t output) const {
  return element(frame_.grads, output, "cotangent");
}
bool CustomCall::wants(std::size_t i) const { return (frame_.wanted & input_bit(i)) != 0; }
void CustomCall::save(std::any state) const { frame_.invocation.state = std::move(state); }
const std::any& CustomCall::held_attributes() const { return frame_.invocation.attributes; }

const std::any& CustomCall::held_state() const {
  thread_state.escaped = true;
  return frame_.invocation.state;
}

std::vector<Value> CustomCall::inputs_as_given() const {
  std::vector<Value> given;
  for (std::size_t i = 0; i < frame_.inputs.size(); ++i) given.push_back(input_as_given(frame_, i));
  return given;
}

CustomPart::Body CustomPart::on_inputs(Function function) {
  return [function = std::move(function)](CustomCall& call) {
    return function.on_values(call.inputs_as_given());
  };
}

std::vector<Tensor> CustomOp::operator()(const ValueList& inputs, std::any attributes) const {
  const CallScope scope(definition_->name.c_str());
  if (inputs.size() > kMostInputs) {
    fail(ErrorCode::kInvalidArgument, "takes up to ", kMostInputs, " inputs, got ", inputs.size());
  }
  // Its callables may refer to whatever lives as long as the op does.
  if (capture() != nullptr && definition_->forward.primitive.has_kernel())
    capture()->relies_on(definition_);
  const auto invocation = std::make_shared<Invocation>(
      Invocation{definition_->shared_from_this(), std::move(attributes), {}, {}});
  for (const Value& x : inputs) {
    const SparseTensor s = x.is_sparse() ? x.sparse() : SparseTensor();
    invocation->forms.emplace_back(s.pattern(), s.layout());
  }
  const TensorVector stored = stored_in(inputs);
  const Tensors outputs =
      call_all(definition_->forward, borrow_all(stored), {.payload = invocation});
  return {outputs.begin(), outputs.end()};
}

Tensor CustomOp::single(const ValueList& inputs) const {
  const CallScope scope(definition_->name.c_str());
  return only_output((*this)(inputs));
}

CustomOp custom_op(const std::string& name, const CustomOpParts& parts) {
  const CallScope scope("custom_op");
  if (name.empty()) fail(ErrorCode::kInvalidArgument, "the name is empty");
  if (!parts.kernel && !parts.composite) {
    fail(ErrorCode::kInvalidArgument, name, " needs a kernel or a composite");
  }
  const auto d = std::make_shared<CustomDefinition>();
  d->name = name;
  d->grad_name = name + "_grad";
  d->opaque_name = "the backward of " + name;
  d->parts = parts;
  constexpr InputMask kAll = ~InputMask{0};
  d->forward = {
      .name = d->name.c_str(),
      .primitive = {.optional = kAll,
                    .custom_kernel = parts.kernel || parts.backward ? forward_kernel : nullptr,
                    .composite = parts.composite && (parts.kernel || !parts.backward)
                                     ? forward_composite
                                     : nullptr,
                    .saves = parts.backward ? save_everything : save_nothing,
                    .backward = parts.backward ? custom_rule : nullptr,
                    .renew_payload = fresh_invocation}};
  d->grad = {.name = d->grad_name.c_str(),
             .traits = kBackward,
             .primitive = {.optional = kAll,
                           .custom_kernel = grad_kernel,
                           .composite = parts.composite ? grad_composite : nullptr}};
  d->opaque = {.name = d->opaque_name.c_str(),
               .primitive = {.optional = kAll,
                             .view = [](const Array& x, const Attrs& /*attrs*/) { return x; }}};
  // Handles have a count of their own, which tapes and recordings do not add to.
  return CustomOp({std::make_shared<std::shared_ptr<CustomDefinition>>(d), d.get()});
}

CustomPart::CustomPart(Function::Unary f) : body_(on_inputs(f)) {}
CustomPart::CustomPart(Function::Binary f) : body_(on_inputs(f)) {}
CustomPart::CustomPart(Function::Arithmetic f) : body_(on_inputs(f)) {}

std::vector<Value> CustomPart::operator()(CustomCall& call) const { return body_(call); }

}  // namespace twingrad
