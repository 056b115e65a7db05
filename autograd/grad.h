// Gradients of any order. With `create_graph` the backward pass is itself recorded, so its results
// can be differentiated in turn:
//
//   Tensor u_x = grad(sum(u), x, {.create_graph = true});
//   Tensor u_xx = grad(sum(u_x), x, {.create_graph = true});
//
// For a complex input z and a real loss L, the gradient is dL/dRe(z) + i dL/dIm(z), as in PyTorch.
#pragma once

#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "twingrad/autograd/sparse_tensor.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// A parameter that takes one tensor, `{a, b}` or a vector.
class TensorList : public std::vector<Tensor> {
 public:
  TensorList() = default;
  TensorList(const Tensor& tensor);
  TensorList(std::initializer_list<Tensor> tensors);
  TensorList(std::vector<Tensor> tensors);
};

struct GradOptions {
  /// A cotangent for each output. For one that is a single real number it may be left out or
  /// undefined, and is then 1. Either may be sparse: a cotangent counts only where its output
  /// stores an entry.
  ValueList grad_outputs{};
  /// Keeps the saved values for another pass. By default, as `create_graph`.
  std::optional<bool> retain_graph{};
  /// Puts the results on the tape, even constant ones, whose derivatives are then zero.
  bool create_graph = false;
  /// Gives zeros for an input that the outputs do not depend on, rather than an error.
  bool allow_unused = false;
  /// By default, the scope's path.
  std::optional<Backward> backward{};
};

/// The gradients of the outputs for the inputs, which need not be leaves. No `.grad()` changes.
std::vector<Tensor> grad(const ValueList& outputs, const std::vector<Tensor>& inputs,
                         const GradOptions& options = {});
std::vector<Tensor> grad(const ValueList& outputs, std::initializer_list<Tensor> inputs,
                         const GradOptions& options = {});
Tensor grad(const ValueList& outputs, const Tensor& input, const GradOptions& options = {});

/// The gradient for a sparse input is sparse, with the input's pattern.
std::vector<Value> grad(const ValueList& outputs, const std::vector<Value>& inputs,
                        const GradOptions& options = {});
std::vector<Value> grad(const ValueList& outputs, std::initializer_list<Value> inputs,
                        const GradOptions& options = {});
std::vector<SparseTensor> grad(const ValueList& outputs, const std::vector<SparseTensor>& inputs,
                               const GradOptions& options = {});
std::vector<SparseTensor> grad(const ValueList& outputs, std::initializer_list<SparseTensor> inputs,
                               const GradOptions& options = {});
SparseTensor grad(const ValueList& outputs, const SparseTensor& input,
                  const GradOptions& options = {});
Value grad(const ValueList& outputs, const Value& input, const GradOptions& options = {});

}  // namespace twingrad
