// An observer that notes which dtypes and kinds of op a checked function uses.
#pragma once

#include <algorithm>
#include <set>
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
  bool saw_custom_op = false;

  void include(DType dtype) { precision = coarser(dtype, precision); }

  /// After a backward pass: an op whose backward is the user's and has no twin, if there is one.
  std::string bare_rule() const {
    for (const std::string& name : custom_rules_) {
      if (!custom_twins_.contains(name + "_grad")) return name;
    }
    return "";
  }
  /// The most terms that a sum inside such an op is likely to have.
  double hidden_terms() const { return bare_rule().empty() ? 0 : hidden_terms_; }

 private:
  void observe(const Call& call) override {
    std::int64_t least = 0;
    std::int64_t most = 0;
    const auto see = [&](const Tensor& x) {
      if (!on_tape(x)) return;
      include(x.dtype());
      least = least == 0 ? x.numel() : std::min(least, x.numel());
      most = std::max(most, x.numel());
    };
    std::for_each(call.inputs.begin(), call.inputs.end(), see);
    std::for_each(call.outputs.begin(), call.outputs.end(), see);
    if (backward_kernel.empty() && call.op.has(kBackward) && !call.composed)
      backward_kernel = call.op.name;

    if (call.op.primitive.custom_kernel == nullptr) return;
    saw_custom_op = true;
    if (call.op.has(kBackward)) custom_twins_.insert(call.op.name);
    if (call.op.primitive.backward == nullptr || least == 0) return;
    custom_rules_.insert(call.op.name);
    hidden_terms_ = std::max(hidden_terms_, static_cast<double>(most) / static_cast<double>(least));
  }

  std::set<std::string> custom_rules_;
  std::set<std::string> custom_twins_;
  double hidden_terms_ = 0;
};

}  // namespace twingrad::detail
