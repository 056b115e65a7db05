// Presents a function of sparse tensors to the checks as one of dense tensors.
#pragma once

#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/verify/report.h"

namespace twingrad::detail {

/// A function of dense and sparse tensors as the checks see it: from the inputs' stored values to
/// the outputs'. A sparse output is read on the pattern that it had in the first call, so that it
/// keeps its size when a step makes another element nonzero.
class StoredFunction {
 public:
  StoredFunction(Function f, std::vector<Value> inputs)
      : f_(std::move(f)), inputs_(std::move(inputs)) {}

  std::vector<Tensor> inputs() const { return stored_in(inputs_); }
  /// It refers to this object.
  Function function();
  /// Of the first call. They store zeros.
  const std::vector<Value>& first_outputs() const { return first_outputs_; }

 private:
  Function f_;
  std::vector<Value> inputs_;
  std::vector<Value> first_outputs_;
};

/// Zeros that take no memory.
Tensor blank_like(const Tensor& x);

/// Turns an index into the stored values of `subject` into one into its whole shape.
void use_coordinates(Finding& finding, const Value& subject);
/// A diagnosis counts in stored values too, which this says if `subject` is sparse.
void qualify(std::string& diagnosis, const Value& subject);

}  // namespace twingrad::detail
