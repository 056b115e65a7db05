// What every derivative of a function starts from: one run of it on the tape.
#pragma once

#include "twingrad/autograd/modes.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail {

/// Runs a function on variables of its own. While this lives, errors carry `name`, the grad mode is
/// on, and the path is that of the options.
class Evaluation {
 public:
  /// `vectors` are the tangents or cotangents, which may be why the results must be recorded.
  Evaluation(const char* name, const Function& f, const std::vector<Value>& inputs,
             const std::vector<Value>& vectors, const TransformOptions& options);

  /// What the function returned, for the caller.
  std::vector<Value> values() const;
  /// The same for a function that must return one dense tensor.
  Tensor value() const;
  /// For a function that must return one real number.
  TensorVector gradient(bool recorded) const;

  /// Tangents or cotangents, as `variables` and `outputs` store them.
  TensorVector like_inputs(const std::vector<Value>& vectors, const char* name) const;
  TensorVector like_outputs(const std::vector<Value>& vectors, const char* name) const;
  std::vector<Value> as_inputs(const TensorVector& stored) const {
    return storing(inputs_, stored);
  }
  std::vector<Value> as_outputs(const TensorVector& stored) const {
    return storing(results_, stored);
  }

  /// The stored values of the inputs and of the results.
  TensorVector variables;
  TensorVector outputs;
  bool create_graph = false;

 private:
  CallScope scope_;
  bool may_record_;
  BackwardGuard path_;
  GradModeGuard recording_;
  std::vector<Value> inputs_;
  std::vector<Value> results_;
};

}  // namespace twingrad::detail
