// An observer that notes which dtypes and kinds of op a checked function uses.
#pragma once

#include <algorithm>
#include <string>

#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/observe/rounding.h"

namespace twingrad::detail {

/// What the verifier needs to know about the ops of one evaluation.
class Witness final : public Observer {
 public:
  /// The coarsest dtype on the tape.
  DType precision = kFloat64;
  /// The first dedicated backward kernel that ran, if any did.
  std::string backward_kernel;
  /// Whether an op with a backward of the user's ran.
  bool saw_custom_rule = false;

  void include(DType dtype) { precision = coarser(dtype, precision); }

 private:
  void observe(const Call& call) override {
    const auto see = [this](const Tensor& x) {
      if (on_tape(x)) include(x.dtype());
    };
    std::for_each(call.inputs.begin(), call.inputs.end(), see);
    std::for_each(call.outputs.begin(), call.outputs.end(), see);
    saw_custom_rule = saw_custom_rule || (call.op.primitive.custom_kernel != nullptr &&
                                          call.op.primitive.backward != nullptr);
    if (backward_kernel.empty() && call.op.has(kBackward) && !call.composed) {
      backward_kernel = call.op.name;
    }
  }
};

}  // namespace twingrad::detail
