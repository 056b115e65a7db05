#include "twingrad/autograd/function.h"

#include "twingrad/core/fail.h"

namespace twingrad {

Tensor detail::only_output(const std::vector<Tensor>& outputs) {
  if (outputs.size() == 1) return outputs[0];
  fail(ErrorCode::kInvalidArgument, "expected one output, got ", outputs.size(),
       "; pass the inputs in braces to get a list");
}

std::vector<Tensor> Function::operator()(const std::vector<Tensor>& inputs) const {
  if (arity_ != 0 && arity_ != inputs.size()) {
    detail::fail(ErrorCode::kInvalidArgument, "the function takes ", arity_, " tensors, but got ",
                 inputs.size());
  }
  const detail::CallbackScope scope;
  return body_(inputs);
}

}  // namespace twingrad
