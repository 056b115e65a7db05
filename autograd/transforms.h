// Derivatives of a function, rather than of a recorded value. The inputs need not require
// gradients, no `.grad()` changes, and an input that the output does not depend on gets zeros. An
// integer input is a constant, whose result is undefined.
//
// Each transform has a form for one input and one output, and a form for lists.
#pragma once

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
template <class Value, class Derivative = Value>
struct WithValue {
  Value value;
  Derivative derivative;
};

using TensorVector = std::vector<Tensor>;
using TensorBraces = std::initializer_list<Tensor>;

/// For a function whose output is one real number.
WithValue<Tensor> value_and_grad(const Function& f, const Tensor& x, const TransformOptions& = {});
WithValue<Tensor, TensorVector> value_and_grad(const Function& f, const TensorVector& inputs,
                                               const TransformOptions& = {});

/// vᵀJ, with a cotangent for each output.
WithValue<Tensor> vjp(const Function& f, const Tensor& x, const Tensor& cotangent,
                      const TransformOptions& = {});
WithValue<TensorVector> vjp(const Function& f, const TensorVector& inputs,
                            const TensorList& cotangents, const TransformOptions& = {});

/// Jv, with a tangent for each input; an undefined one is zero. It is the transpose of the recorded
/// backward pass, so it costs about two of those.
WithValue<Tensor> jvp(const Function& f, const Tensor& x, const Tensor& tangent,
                      const TransformOptions& = {});
WithValue<TensorVector> jvp(const Function& f, const TensorVector& inputs,
                            const TensorList& tangents, const TransformOptions& = {});

/// Hv, for a function whose output is one real number.
WithValue<Tensor> hvp(const Function& f, const Tensor& x, const Tensor& v,
                      const TransformOptions& = {});
WithValue<Tensor, TensorVector> hvp(const Function& f, const TensorVector& inputs,
                                    const TensorList& v, const TransformOptions& = {});

/// Has the output's dims, then the input's; `[k][i]` is for output k and input i. It costs a
/// backward pass for each element of the outputs, which must be real.
Tensor jacobian(const Function& f, const Tensor& x, const TransformOptions& = {});
std::vector<TensorVector> jacobian(const Function& f, const TensorVector& inputs,
                                   const TransformOptions& = {});

/// The Jacobian of the gradient, for real inputs.
Tensor hessian(const Function& f, const Tensor& x, const TransformOptions& = {});
std::vector<TensorVector> hessian(const Function& f, const TensorVector& inputs,
                                  const TransformOptions& = {});

// Braces always mean a list, even `{x}`.

inline auto value_and_grad(const Function& f, TensorBraces inputs, const TransformOptions& o = {}) {
  return value_and_grad(f, TensorVector(inputs), o);
}
inline auto vjp(const Function& f, TensorBraces inputs, TensorBraces v,
                const TransformOptions& o = {}) {
  return vjp(f, TensorVector(inputs), TensorList(v), o);
}
inline auto jvp(const Function& f, TensorBraces inputs, TensorBraces v,
                const TransformOptions& o = {}) {
  return jvp(f, TensorVector(inputs), TensorList(v), o);
}
inline auto hvp(const Function& f, TensorBraces inputs, TensorBraces v,
                const TransformOptions& o = {}) {
  return hvp(f, TensorVector(inputs), TensorList(v), o);
}
inline auto jacobian(const Function& f, TensorBraces inputs, const TransformOptions& o = {}) {
  return jacobian(f, TensorVector(inputs), o);
}
inline auto hessian(const Function& f, TensorBraces inputs, const TransformOptions& o = {}) {
  return hessian(f, TensorVector(inputs), o);
}

namespace detail {

/// Like `grad`, for any outputs and inputs: those on no tape contribute, or get, zeros, and integer
/// ones an undefined tensor. The tape is retained.
TensorVector pull_back(const TensorVector& outputs, const TensorVector& inputs,
                       const TensorVector& cotangents, bool create_graph);
/// Jv for values that are already recorded.
TensorVector push_forward(const TensorVector& outputs, const TensorVector& inputs,
                          const TensorVector& tangents, bool create_graph);

}  // namespace detail
}  // namespace twingrad
