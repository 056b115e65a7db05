#include "twingrad/autograd/transforms.h"

#include <algorithm>

#include "twingrad/autograd/graph/jacobian_rows.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/plan.h"

namespace twingrad {

using namespace detail;

namespace {

// One recorded run of a function, on variables of its own.
class Evaluation {
 public:
  Evaluation(const char* name, const Function& f, const TensorVector& inputs,
             const TensorVector& vectors, const TransformOptions& options)
      : scope_(name),
        may_record_(options.create_graph.value_or(is_grad_enabled())),
        path_(options.backward.value_or(thread_state.path)),
        recording_(true) {
    if (!may_record_) thread_state.escaped = true;
    // A view keeps an input apart from any other use that f makes of the same tensor.
    for (const Tensor& x : inputs) {
      if (!can_vary(x)) {
        variables.push_back(x);
      } else {
        variables.push_back(may_record_ && on_tape(x) ? reshape(x, x.shape())
                                                      : x.detach().requires_grad_());
      }
    }
    if (std::none_of(inputs.begin(), inputs.end(), can_vary)) {
      fail(ErrorCode::kDType, "there is no floating or complex input to differentiate for");
    }
    outputs = f(variables);
    create_graph = options.create_graph.value_or(
        may_record_ && (would_record(borrow_all(vectors)) ||
                        Plan(those_on_tape(outputs), those_on_tape(variables)).reaches_others()));
  }

  TensorVector values() const {
    TensorVector values = outputs;
    for (Tensor& y : values) y = create_graph || !y.defined() ? y : as_constant(y);
    return values;
  }

  TensorVector gradient(bool recorded) const {
    const Tensor y = only_output(outputs);
    if (y.numel() != 1 || !is_floating(y.dtype())) {
      fail(ErrorCode::kShape, "the function must return one real number, got ", y.dtype(),
           " of shape ", y.shape());
    }
    return pull_back(outputs, variables, {ones_like(y)}, recorded);
  }

  std::vector<TensorVector> jacobian_of(const TensorVector& results) const {
    std::vector<TensorVector> blocks;
    for (const Tensor& y : results) {
      TensorVector& row = blocks.emplace_back(variables.size());
      if (!can_vary(y)) continue;
      require_dtype(y.dtype(), kFloats);
      const TensorVector rows =
          y.numel() > 0 ? jacobian_rows(y, variables, create_graph) : TensorVector();

      for (std::size_t i = 0; i < variables.size(); ++i) {
        const Tensor& x = variables[i];
        if (!can_vary(x)) continue;
        Shape shape = y.shape();
        shape.append(x.shape().begin(), x.shape().end());
        row[i] = rows.empty() ? zeros(shape, {x.dtype(), x.device()}) : reshape(rows[i], shape);
      }
    }
    return blocks;
  }

  TensorVector variables;
  TensorVector outputs;
  bool create_graph = false;

 private:
  CallScope scope_;
  bool may_record_;
  BackwardGuard path_;
  GradModeGuard recording_;
};

WithValue<Tensor> single(const WithValue<Tensor, TensorVector>& result) {
  return {result.value, result.derivative[0]};
}

WithValue<Tensor> single(const char* name, const WithValue<TensorVector>& result) {
  const CallScope scope(name);
  return {only_output(result.value), result.derivative[0]};
}

}  // namespace

WithValue<Tensor, TensorVector> value_and_grad(const Function& f, const TensorVector& inputs,
                                               const TransformOptions& options) {
  const Evaluation run("value_and_grad", f, inputs, {}, options);
  return {only_output(run.values()), run.gradient(run.create_graph)};
}

WithValue<TensorVector> vjp(const Function& f, const TensorVector& inputs,
                            const TensorList& cotangents, const TransformOptions& options) {
  const Evaluation run("vjp", f, inputs, cotangents, options);
  require_one_each(cotangents, "cotangent", run.outputs, "output");
  return {run.values(), pull_back(run.outputs, run.variables, cotangents, run.create_graph)};
}

WithValue<TensorVector> jvp(const Function& f, const TensorVector& inputs,
                            const TensorList& tangents, const TransformOptions& options) {
  const Evaluation run("jvp", f, inputs, tangents, options);
  return {run.values(), push_forward(run.outputs, run.variables, tangents, run.create_graph)};
}

// The Hessian is symmetric, so a second backward pass gives Hv.
WithValue<Tensor, TensorVector> hvp(const Function& f, const TensorVector& inputs,
                                    const TensorList& v, const TransformOptions& options) {
  const Evaluation run("hvp", f, inputs, v, options);
  require_one_each(v, "vector", inputs, "input");
  return {only_output(run.values()),
          pull_back(run.gradient(true), run.variables, v, run.create_graph)};
}

std::vector<TensorVector> jacobian(const Function& f, const TensorVector& inputs,
                                   const TransformOptions& options) {
  const Evaluation run("jacobian", f, inputs, {}, options);
  return run.jacobian_of(run.outputs);
}

std::vector<TensorVector> hessian(const Function& f, const TensorVector& inputs,
                                  const TransformOptions& options) {
  const Evaluation run("hessian", f, inputs, {}, options);
  return run.jacobian_of(run.gradient(true));
}

WithValue<Tensor> value_and_grad(const Function& f, const Tensor& x,
                                 const TransformOptions& options) {
  return single(value_and_grad(f, {x}, options));
}

WithValue<Tensor> vjp(const Function& f, const Tensor& x, const Tensor& cotangent,
                      const TransformOptions& options) {
  return single("vjp", vjp(f, {x}, {cotangent}, options));
}

WithValue<Tensor> jvp(const Function& f, const Tensor& x, const Tensor& tangent,
                      const TransformOptions& options) {
  return single("jvp", jvp(f, {x}, {tangent}, options));
}

WithValue<Tensor> hvp(const Function& f, const Tensor& x, const Tensor& v,
                      const TransformOptions& options) {
  return single(hvp(f, {x}, {v}, options));
}

Tensor jacobian(const Function& f, const Tensor& x, const TransformOptions& options) {
  const Evaluation run("jacobian", f, {x}, {}, options);
  return run.jacobian_of({only_output(run.outputs)})[0][0];
}

Tensor hessian(const Function& f, const Tensor& x, const TransformOptions& options) {
  return hessian(f, {x}, options)[0][0];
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

}  // namespace twingrad
