#include "twingrad/autograd/transforms/evaluation.h"

#include <algorithm>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {
namespace {

TensorVector stored_like_each(const std::vector<Value>& like, const char* role,
                              const std::vector<Value>& vectors, const char* name) {
  if (vectors.size() != like.size()) {
    fail(ErrorCode::kInvalidArgument, "got ", vectors.size(), " ", name, "s for ", like.size(), " ",
         role, "s");
  }
  TensorVector stored;
  for (std::size_t i = 0; i < like.size(); ++i) {
    stored.push_back(like[i].defined() ? stored_like(like[i], vectors[i], text(role, " ", i), name)
                                       : Tensor());
  }
  return stored;
}

}  // namespace

Evaluation::Evaluation(const char* name, const Function& f, const std::vector<Value>& inputs,
                       const std::vector<Value>& vectors, const TransformOptions& options)
    : variables(stored_in(inputs)),
      scope_(name),
      may_record_(options.create_graph.value_or(is_grad_enabled())),
      path_(options.backward.value_or(thread_state.path)),
      recording_(true) {
  if (!may_record_) thread_state.escaped = true;
  if (std::none_of(variables.begin(), variables.end(), can_vary))
    fail(ErrorCode::kDType, "there is no floating or complex input to differentiate for");
  // A view keeps an input apart from any other use that f makes of the same tensor.
  for (Tensor& x : variables) {
    if (can_vary(x))
      x = may_record_ && on_tape(x) ? reshape(x, x.shape()) : x.detach().requires_grad_();
  }
  inputs_ = storing(inputs, variables);
  results_ = f.on_values(inputs_);
  outputs = stored_in(results_);
  create_graph = options.create_graph.value_or(
      may_record_ && (would_record(borrow_all(stored_in(vectors))) ||
                      Plan(those_on_tape(outputs), those_on_tape(variables)).reaches_others()));
}

std::vector<Value> Evaluation::values() const {
  TensorVector values = outputs;
  for (Tensor& y : values) y = create_graph || !y.defined() ? y : as_constant(y);
  return as_outputs(values);
}

Tensor Evaluation::value() const { return only_output(each_as<Tensor>(values())); }

TensorVector Evaluation::gradient(bool recorded) const {
  const Tensor y = only_output(each_as<Tensor>(results_));
  if (y.numel() != 1 || !is_floating(y.dtype())) {
    fail(ErrorCode::kShape, "the function must return one real number, got ", y.dtype(),
         " of shape ", y.shape());
  }
  return pull_back(outputs, variables, {ones_like(y)}, recorded);
}

TensorVector Evaluation::like_inputs(const std::vector<Value>& vectors, const char* name) const {
  return stored_like_each(inputs_, "input", vectors, name);
}

TensorVector Evaluation::like_outputs(const std::vector<Value>& vectors, const char* name) const {
  return stored_like_each(results_, "output", vectors, name);
}

}  // namespace twingrad::detail
