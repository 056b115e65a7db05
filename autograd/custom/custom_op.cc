// A custom op's value, and the public classes.
#include "twingrad/autograd/custom_op.h"

#include <algorithm>
#include <optional>

#include "twingrad/autograd/custom/definition.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/core/containers/hash_tables.h"

namespace twingrad {
namespace detail {
namespace {

Payload fresh_invocation(const Attrs& attrs) {
  const Invocation& old = invocation_in(attrs);
  return std::make_shared<Invocation>(Invocation{old.definition, old.attributes, old.forms});
}

Tensors checked_outputs(const std::vector<Value>& outputs, const char* part) {
  if (outputs.empty() ||
      !std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Value::defined))) {
    fail(ErrorCode::kInvalidArgument, "the ", part, " must return one or more defined tensors");
  }
  return as_tensors(each_as<Tensor>(outputs));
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

// Without a kernel, the composite gives the value that the rules belong to.
Tensors forward_kernel(Inputs in, const Attrs& attrs) {
  CustomFrame frame{invocation_in(attrs), {in.begin(), in.end()}};
  const HiddenRun hidden(frame);
  const CustomOpParts& parts = frame.definition().parts;
  make_plain(frame.inputs);
  // Only a rule with no composite behind it is ever recorded.
  std::optional<Leftovers> leftovers;
  if (frame.definition().has_rule() && !parts.composite) leftovers.emplace(frame.inputs);
  Tensors outputs = checked_outputs(run_part(parts.kernel ? parts.kernel : parts.composite, frame),
                                    parts.kernel ? "kernel" : "composite");
  frame.inputs.clear();
  for (Tensor& y : outputs) {
    if (would_record({y})) {
      fail(ErrorCode::kNoGradient, frame.definition().name,
           " captures a tensor that requires gradients, which would get none; pass it as an input");
    }
    y = exclusive(std::move(y));
    array_of(y).end_host_access();
  }
  if (leftovers) frame.invocation.left_tensors = leftovers->any_but(outputs);
  return outputs;
}

Tensors forward_composite(Inputs in, const Attrs& attrs) {
  return as_tensors(composite_outputs(invocation_in(attrs), {in.begin(), in.end()}));
}

const Tensor& element(const TensorVector& tensors, std::size_t i, const char* what) {
  if (i < tensors.size()) return tensors[i];
  const CallScope scope("CustomCall");
  fail(ErrorCode::kIndex, "there is no ", what, " ", i, " here, where there are ", tensors.size());
}

}  // namespace

HiddenRun::HiddenRun(CustomFrame& frame) {
  if (blind_ == nullptr) return;
  for (TensorVector* tensors : {&frame.inputs, &frame.outputs, &frame.grads, &frame.tangents}) {
    for (Tensor& x : *tensors) x = x.defined() && blind_->varies(x) ? clone(as_constant(x)) : x;
  }
  thread_state.blind_capture = blind_;
  reads_.emplace();
}

void HiddenRun::Reads::observe(const Call& call) {
  for (const Tensor& x : call.inputs) require_visible(x);
}

std::vector<Value> run_part(const CustomPart& part, CustomFrame& frame) {
  const CallbackScope scope;
  CustomCall call(frame);
  return part(call);
}

void make_plain(TensorVector& tensors) {
  for (Tensor& x : tensors) x = x.defined() ? contiguous(x.detach()) : x;
}

TensorVector composite_outputs(const Invocation& invocation, const TensorVector& inputs) {
  CustomFrame frame{invocation, inputs};
  const Tensors outputs =
      checked_outputs(run_part(frame.definition().parts.composite, frame), "composite");
  return {outputs.begin(), outputs.end()};
}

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
  return frame_.invocation.forms.storing(i, input(i)).sparse();
}
const Tensor& CustomCall::output(std::size_t k) const {
  return element(frame_.outputs, k, "output");
}
const Tensor& CustomCall::grad(std::size_t output) const {
  return element(frame_.grads, output, "cotangent");
}
const Tensor& CustomCall::tangent(std::size_t i) const {
  return element(frame_.tangents, i, "tangent");
}
bool CustomCall::is_mapped(std::size_t i) const { return (frame_.mapped & input_bit(i)) != 0; }
bool CustomCall::wants(std::size_t i) const { return frame_.wants(i); }
void CustomCall::save(std::any state) const { frame_.invocation.state = std::move(state); }
const std::any& CustomCall::held_attributes() const { return frame_.invocation.attributes; }

const std::any& CustomCall::held_state() const {
  thread_state.escaped = true;
  return frame_.invocation.state;
}

std::vector<Value> CustomCall::inputs_as_given() const {
  return frame_.invocation.forms.storing(frame_.inputs);
}

CustomPart::Body CustomPart::on_inputs(Function function) {
  return [function = std::move(function)](CustomCall& call) {
    return function.on_values(call.inputs_as_given());
  };
}

std::vector<Tensor> CustomOp::operator()(const ValueList& inputs, std::any attributes) const {
  const CallScope scope(definition_->name.c_str());
  const auto invocation =
      std::make_shared<Invocation>(Invocation{definition_, std::move(attributes), Forms(inputs)});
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
  d->parts = parts;
  const bool has_kernel = parts.kernel || d->has_rule();
  d->forward = {.name = d->name.c_str(),
                .primitive = {.optional = ~InputMask{0},
                              .custom_kernel = has_kernel ? forward_kernel : nullptr,
                              .composite = parts.composite && (parts.kernel || !d->has_rule())
                                               ? forward_composite
                                               : nullptr,
                              .batch = parts.batch ? batch_custom : nullptr,
                              .renew_payload = fresh_invocation}};
  if (d->has_rule()) add_derivatives(*d);
  return CustomOp(d);
}

CustomPart::CustomPart(Function::Unary f) : body_(on_inputs(f)) {}
CustomPart::CustomPart(Function::Binary f) : body_(on_inputs(f)) {}
CustomPart::CustomPart(Function::Arithmetic f) : body_(on_inputs(f)) {}

std::vector<Value> CustomPart::operator()(CustomCall& call) const { return body_(call); }

}  // namespace twingrad
