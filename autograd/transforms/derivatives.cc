#include "twingrad/autograd/transforms/derivatives.h"

#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/evaluation.h"
#include "twingrad/autograd/transforms/jacobian.h"

namespace twingrad {

using namespace detail;
using Values = std::vector<Value>;

namespace {

MixedList mixed(const TensorVector& tensors) { return Values(tensors.begin(), tensors.end()); }

WithValue<Tensor, TensorVector> dense(const char* name, const WithValue<Tensor, Values>& result) {
  const CallScope scope(name);
  return {result.value, each_as<Tensor>(result.derivative)};
}

WithValue<TensorVector> dense(const char* name, const WithValue<Values>& result) {
  const CallScope scope(name);
  return {each_as<Tensor>(result.value), each_as<Tensor>(result.derivative)};
}

template <class Result, class Derivative = Result>
WithValue<Result, Derivative> single(const char* name, const WithValue<Values>& result) {
  const CallScope scope(name);
  only_output(stored_in(result.value));
  return {result.value[0], result.derivative[0]};
}

template <class Derivative>
WithValue<Tensor, Derivative> single(const WithValue<Tensor, Values>& result) {
  return {result.value, result.derivative[0]};
}

Tensor only_jacobian(const Function& f, const Value& x, const TransformOptions& options) {
  const Evaluation run("jacobian", f, {x}, {}, options);
  return jacobian_blocks({only_output(run.outputs)}, run.variables, run.create_graph)[0][0];
}

}  // namespace

WithValue<Tensor, Values> value_and_grad(const Function& f, const MixedList& inputs,
                                         const TransformOptions& options) {
  const Evaluation run("value_and_grad", f, inputs, {}, options);
  return {run.value(), run.as_inputs(run.gradient(run.create_graph))};
}

WithValue<Values> vjp(const Function& f, const MixedList& inputs, const ValueList& cotangents,
                      const TransformOptions& options) {
  const Evaluation run("vjp", f, inputs, cotangents, options);
  const TensorVector v = run.like_outputs(cotangents, "cotangent");
  return {run.values(), run.as_inputs(pull_back(run.outputs, run.variables, v, run.create_graph))};
}

WithValue<Values> jvp(const Function& f, const MixedList& inputs, const ValueList& tangents,
                      const TransformOptions& options) {
  const Evaluation run("jvp", f, inputs, tangents, options);
  const TensorVector v = run.like_inputs(tangents, "tangent");
  return {run.values(),
          run.as_outputs(push_forward(run.outputs, run.variables, v, run.create_graph))};
}

// The Hessian is symmetric, so a second backward pass gives Hv.
WithValue<Tensor, Values> hvp(const Function& f, const MixedList& inputs, const ValueList& v,
                              const TransformOptions& options) {
  const Evaluation run("hvp", f, inputs, v, options);
  const TensorVector stored = run.like_inputs(v, "vector");
  return {run.value(),
          run.as_inputs(pull_back(run.gradient(true), run.variables, stored, run.create_graph))};
}

std::vector<TensorVector> jacobian(const Function& f, const MixedList& inputs,
                                   const TransformOptions& options) {
  const Evaluation run("jacobian", f, inputs, {}, options);
  return jacobian_blocks(run.outputs, run.variables, run.create_graph);
}

std::vector<TensorVector> hessian(const Function& f, const MixedList& inputs,
                                  const TransformOptions& options) {
  const Evaluation run("hessian", f, inputs, {}, options);
  return jacobian_blocks(run.gradient(true), run.variables, run.create_graph);
}

// The other forms.

WithValue<Tensor, TensorVector> value_and_grad(const Function& f, const TensorVector& inputs,
                                               const TransformOptions& options) {
  return dense("value_and_grad", value_and_grad(f, mixed(inputs), options));
}

WithValue<TensorVector> vjp(const Function& f, const TensorVector& inputs,
                            const TensorList& cotangents, const TransformOptions& options) {
  return dense("vjp", vjp(f, mixed(inputs), ValueList(cotangents), options));
}

WithValue<TensorVector> jvp(const Function& f, const TensorVector& inputs,
                            const TensorList& tangents, const TransformOptions& options) {
  return dense("jvp", jvp(f, mixed(inputs), ValueList(tangents), options));
}

WithValue<Tensor, TensorVector> hvp(const Function& f, const TensorVector& inputs,
                                    const TensorList& v, const TransformOptions& options) {
  return dense("hvp", hvp(f, mixed(inputs), ValueList(v), options));
}

std::vector<TensorVector> jacobian(const Function& f, const TensorVector& inputs,
                                   const TransformOptions& options) {
  return jacobian(f, mixed(inputs), options);
}

std::vector<TensorVector> hessian(const Function& f, const TensorVector& inputs,
                                  const TransformOptions& options) {
  return hessian(f, mixed(inputs), options);
}

WithValue<Tensor> value_and_grad(const Function& f, const Tensor& x,
                                 const TransformOptions& options) {
  return single<Tensor>(value_and_grad(f, mixed({x}), options));
}

WithValue<Tensor> vjp(const Function& f, const Tensor& x, const Tensor& cotangent,
                      const TransformOptions& options) {
  return single<Tensor>("vjp", vjp(f, mixed({x}), ValueList(cotangent), options));
}

WithValue<Tensor> jvp(const Function& f, const Tensor& x, const Tensor& tangent,
                      const TransformOptions& options) {
  return single<Tensor>("jvp", jvp(f, mixed({x}), ValueList(tangent), options));
}

WithValue<Tensor> hvp(const Function& f, const Tensor& x, const Tensor& v,
                      const TransformOptions& options) {
  return single<Tensor>(hvp(f, mixed({x}), ValueList(v), options));
}

Tensor jacobian(const Function& f, const Tensor& x, const TransformOptions& options) {
  return only_jacobian(f, x, options);
}

Tensor hessian(const Function& f, const Tensor& x, const TransformOptions& options) {
  return hessian(f, mixed({x}), options)[0][0];
}

WithValue<Tensor, TensorVector> value_and_grad(const Function& f,
                                               std::initializer_list<Tensor> inputs,
                                               const TransformOptions& options) {
  return value_and_grad(f, TensorVector(inputs), options);
}

WithValue<TensorVector> vjp(const Function& f, std::initializer_list<Tensor> inputs,
                            std::initializer_list<Tensor> v, const TransformOptions& options) {
  return vjp(f, TensorVector(inputs), TensorList(v), options);
}

WithValue<TensorVector> jvp(const Function& f, std::initializer_list<Tensor> inputs,
                            std::initializer_list<Tensor> v, const TransformOptions& options) {
  return jvp(f, TensorVector(inputs), TensorList(v), options);
}

WithValue<Tensor, TensorVector> hvp(const Function& f, std::initializer_list<Tensor> inputs,
                                    std::initializer_list<Tensor> v,
                                    const TransformOptions& options) {
  return hvp(f, TensorVector(inputs), TensorList(v), options);
}

std::vector<TensorVector> jacobian(const Function& f, std::initializer_list<Tensor> inputs,
                                   const TransformOptions& options) {
  return jacobian(f, TensorVector(inputs), options);
}

std::vector<TensorVector> hessian(const Function& f, std::initializer_list<Tensor> inputs,
                                  const TransformOptions& options) {
  return hessian(f, TensorVector(inputs), options);
}

template <>
WithValue<Tensor, SparseTensor> value_and_grad(const Function& f, const SparseTensor& x,
                                               const TransformOptions& options) {
  return single<SparseTensor>(value_and_grad(f, MixedList(x), options));
}

template <>
WithValue<Value, SparseTensor> vjp(const Function& f, const SparseTensor& x, const Value& cotangent,
                                   const TransformOptions& options) {
  return single<Value, SparseTensor>("vjp", vjp(f, MixedList(x), ValueList(cotangent), options));
}

template <>
WithValue<Value> jvp(const Function& f, const SparseTensor& x, const Value& tangent,
                     const TransformOptions& options) {
  return single<Value>("jvp", jvp(f, MixedList(x), ValueList(tangent), options));
}

template <>
WithValue<Tensor, SparseTensor> hvp(const Function& f, const SparseTensor& x, const Value& v,
                                    const TransformOptions& options) {
  return single<SparseTensor>(hvp(f, MixedList(x), ValueList(v), options));
}

template <>
Tensor jacobian(const Function& f, const SparseTensor& x, const TransformOptions& options) {
  return only_jacobian(f, x, options);
}

template <>
Tensor hessian(const Function& f, const SparseTensor& x, const TransformOptions& options) {
  return hessian(f, MixedList(x), options)[0][0];
}

}  // namespace twingrad
