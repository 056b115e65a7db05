#include "twingrad/autograd/function.h"

#include "twingrad/core/fail.h"

namespace twingrad {

Function::Function(Unary f) : Function([f](const Tensor& x) { return f(x); }) {}
Function::Function(Binary f)
    : Function([f](const Tensor& a, const Tensor& b) { return f(a, b); }) {}
Function::Function(Arithmetic f)
    : Function([f](const Tensor& a, const Tensor& b) { return f(a, b); }) {}

std::vector<Tensor> Function::operator()(const std::vector<Tensor>& inputs) const {
  return detail::each_as<Tensor>(on_values(ValueList(inputs)));
}

std::vector<Value> Function::on_values(const std::vector<Value>& inputs) const {
  if (arity_ != 0 && arity_ != inputs.size()) {
    detail::fail(ErrorCode::kInvalidArgument, "the function takes ", arity_, " tensors, but got ",
                 inputs.size());
  }
  const detail::CallbackScope scope;
  return body_(inputs);
}

}  // namespace twingrad
