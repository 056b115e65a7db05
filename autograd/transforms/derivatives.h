// Derivatives of a function, rather than of a recorded value. The inputs need not require
// gradients, no `.grad()` changes, and an input that the output does not depend on gets zeros. An
// integer input is a constant, whose result is undefined.
//
// Each transform has a form for one input and one output, and a form for lists. The forms for
// sparse inputs come last.
#pragma once

#include <concepts>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/grad.h"

namespace twingrad {

struct TransformOptions {
  /// Whether the results go on the tape. By default they do if they depend on anything that
  /// requires gradients, such as an input or a captured weight, outside a `NoGradGuard`. So
  /// transforms nest, and a loss can be made of their results.
  std::optional<bool> create_graph{};
  /// By default, the scope's path.
  std::optional<Backward> backward{};
};

/// The function's value, then the derivative: `auto [y, dx] = value_and_grad(f, x);`.
template <class Result, class Derivative = Result>
struct WithValue {
  Result value;
  Derivative derivative;
};

/// For a function whose output is one real number.
WithValue<Tensor> value_and_grad(const Function& f, const Tensor& x,
                                 const TransformOptions& options = {});
WithValue<Tensor, std::vector<Tensor>> value_and_grad(const Function& f,
                                                      const std::vector<Tensor>& inputs,
                                                      const TransformOptions& options = {});

/// vᵀJ, with a cotangent for each output.
WithValue<Tensor> vjp(const Function& f, const Tensor& x, const Tensor& cotangent,
                      const TransformOptions& options = {});
WithValue<std::vector<Tensor>> vjp(const Function& f, const std::vector<Tensor>& inputs,
                                   const TensorList& cotangents,
                                   const TransformOptions& options = {});

/// Jv by forward mode, with a tangent for each input; an undefined one is zero.
WithValue<Tensor> jvp(const Function& f, const Tensor& x, const Tensor& tangent,
                      const TransformOptions& options = {});
WithValue<std::vector<Tensor>> jvp(const Function& f, const std::vector<Tensor>& inputs,
                                   const TensorList& tangents,
                                   const TransformOptions& options = {});

/// Hv, for a function whose output is one real number.
WithValue<Tensor> hvp(const Function& f, const Tensor& x, const Tensor& v,
                      const TransformOptions& options = {});
WithValue<Tensor, std::vector<Tensor>> hvp(const Function& f, const std::vector<Tensor>& inputs,
                                           const TensorList& v,
                                           const TransformOptions& options = {});

/// Has the output's dims, then the input's; `[k][i]` is for output k and input i. The outputs must
/// be real. It takes batches of columns by forward mode if the outputs have more elements than the
/// inputs, and otherwise batches of rows.
Tensor jacobian(const Function& f, const Tensor& x, const TransformOptions& options = {});
std::vector<std::vector<Tensor>> jacobian(const Function& f, const std::vector<Tensor>& inputs,
                                          const TransformOptions& options = {});

/// The Jacobian of the gradient, for real inputs.
Tensor hessian(const Function& f, const Tensor& x, const TransformOptions& options = {});
std::vector<std::vector<Tensor>> hessian(const Function& f, const std::vector<Tensor>& inputs,
                                         const TransformOptions& options = {});

// Braces always mean a list, even `{x}`.

WithValue<Tensor, std::vector<Tensor>> value_and_grad(const Function& f,
                                                      std::initializer_list<Tensor> inputs,
                                                      const TransformOptions& options = {});
WithValue<std::vector<Tensor>> vjp(const Function& f, std::initializer_list<Tensor> inputs,
                                   std::initializer_list<Tensor> v,
                                   const TransformOptions& options = {});
WithValue<std::vector<Tensor>> jvp(const Function& f, std::initializer_list<Tensor> inputs,
                                   std::initializer_list<Tensor> v,
                                   const TransformOptions& options = {});
WithValue<Tensor, std::vector<Tensor>> hvp(const Function& f, std::initializer_list<Tensor> inputs,
                                           std::initializer_list<Tensor> v,
                                           const TransformOptions& options = {});
std::vector<std::vector<Tensor>> jacobian(const Function& f, std::initializer_list<Tensor> inputs,
                                          const TransformOptions& options = {});
std::vector<std::vector<Tensor>> hessian(const Function& f, std::initializer_list<Tensor> inputs,
                                         const TransformOptions& options = {});

// With sparse inputs, whose variables are their stored values. A gradient has its input's pattern.
// The outputs may be sparse too, and a tangent or cotangent of either kind counts at the stored
// entries. In a Jacobian or a Hessian, a sparse tensor has the dims of its `values`.

WithValue<Tensor, std::vector<Value>> value_and_grad(const Function& f, const MixedList& inputs,
                                                     const TransformOptions& options = {});
WithValue<std::vector<Value>> vjp(const Function& f, const MixedList& inputs,
                                  const ValueList& cotangents,
                                  const TransformOptions& options = {});
WithValue<std::vector<Value>> jvp(const Function& f, const MixedList& inputs,
                                  const ValueList& tangents, const TransformOptions& options = {});
WithValue<Tensor, std::vector<Value>> hvp(const Function& f, const MixedList& inputs,
                                          const ValueList& v, const TransformOptions& options = {});
std::vector<std::vector<Tensor>> jacobian(const Function& f, const MixedList& inputs,
                                          const TransformOptions& options = {});
std::vector<std::vector<Tensor>> hessian(const Function& f, const MixedList& inputs,
                                         const TransformOptions& options = {});

// For one sparse input and one output. They are templates only so that `{s}` stays a list.

template <std::same_as<SparseTensor> Sparse>
WithValue<Tensor, Sparse> value_and_grad(const Function& f, const Sparse& x,
                                         const TransformOptions& options = {});
template <std::same_as<SparseTensor> Sparse>
WithValue<Value, Sparse> vjp(const Function& f, const Sparse& x, const Value& cotangent,
                             const TransformOptions& options = {});
template <std::same_as<SparseTensor> Sparse>
WithValue<Value> jvp(const Function& f, const Sparse& x, const Value& tangent,
                     const TransformOptions& options = {});
template <std::same_as<SparseTensor> Sparse>
WithValue<Tensor, Sparse> hvp(const Function& f, const Sparse& x, const Value& v,
                              const TransformOptions& options = {});
template <std::same_as<SparseTensor> Sparse>
Tensor jacobian(const Function& f, const Sparse& x, const TransformOptions& options = {});
template <std::same_as<SparseTensor> Sparse>
Tensor hessian(const Function& f, const Sparse& x, const TransformOptions& options = {});

}  // namespace twingrad
