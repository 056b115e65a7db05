// A user's batch rule is ordinary code, which as a rule calls the op on more rows. Its tape gives
// the derivatives for the batch, so these need no rule of their own.
#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/custom/definition.h"
#include "twingrad/autograd/graph/batching.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {
namespace {

TensorVector lifted_last(const BatchCall& b, std::size_t count) {
  TensorVector vectors;
  for (std::size_t i = b.inputs.size() - count; i < b.inputs.size(); ++i)
    vectors.push_back(b.lifted(i));
  return vectors;
}

// The op whose batch rule is running. If that maps the op again, the loop must serve.
constinit thread_local const CustomDefinition* being_batched = nullptr;

}  // namespace

Tensors batch_custom(const BatchCall& b) {
  CustomFrame frame{invocation_in(b.attrs)};
  if (being_batched == &frame.definition()) return {};
  const absl::Cleanup restore = [outer = std::exchange(being_batched, &frame.definition())] {
    being_batched = outer;
  };
  const bool is_recorded = would_record(borrow_all(b.inputs));
  for (std::size_t i = 0; i < b.inputs.size(); ++i) {
    if (frame.invocation.forms.is_sparse(i)) return {};
    Tensor& x = frame.inputs.emplace_back(b.lifted(i));
    // Each sample has a derivative of its own, also for an input that they share.
    const bool is_variable = b.has_derivative && can_vary(x);
    if (is_variable) x = would_record({x}) ? alias(x) : as_constant(x).requires_grad_();
    if (is_variable || b.is_mapped[i]) frame.mapped |= input_bit(i);
  }
  const OwnGradMode mode(is_grad_enabled() || b.has_derivative);
  const bool outer = std::exchange(thread_state.escaped, false);
  TensorVector outputs = each_as<Tensor>(run_part(frame.definition().parts.batch, frame));
  const bool escaped = std::exchange(thread_state.escaped, outer);
  if (escaped && (is_recorded || b.has_derivative)) return {};
  if (b.has_derivative) {
    frame.invocation.batch_inputs = frame.inputs;
    frame.invocation.batch_outputs = outputs;
    for (Tensor& y : outputs) y = is_recorded || !y.defined() ? y : as_constant(y);
  }
  return as_tensors(outputs);
}

Tensors batch_custom_grad(const BatchCall& b) {
  const Invocation& invocation = invocation_in(b.attrs);
  const TensorVector& outputs = invocation.batch_outputs;
  if (outputs.empty()) return {};
  TensorVector wanted = invocation.batch_inputs;
  for (std::size_t i = 0; i < wanted.size(); ++i)
    wanted[i] = (b.attrs.wanted & input_bit(i)) != 0 ? wanted[i] : Tensor();
  return as_tensors(pull_back(outputs, wanted, lifted_last(b, outputs.size()),
                              would_record(borrow_all(b.inputs))));
}

Tensors batch_custom_jvp(const BatchCall& b) {
  const Invocation& invocation = invocation_in(b.attrs);
  const TensorVector& inputs = invocation.batch_inputs;
  if (inputs.empty()) return {};
  return as_tensors(push_forward(invocation.batch_outputs, inputs, lifted_last(b, inputs.size()),
                                 would_record(borrow_all(b.inputs))));
}

}  // namespace twingrad::detail
