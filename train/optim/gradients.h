// What can be done to the `grad()` of parameters between a backward pass and a step.
#pragma once

#include "twingrad/autograd/grad.h"

namespace twingrad {

/// Makes a copy of `gradient` the `grad()` of a leaf, as for a result of `grad`.
void set_grad(const Tensor& leaf, const Tensor& gradient);

struct ClipNormOptions {
  /// It may be infinite.
  double norm_type = 2;
  /// Throws for a norm that is NaN or infinite, before any gradient changes.
  bool error_if_nonfinite = false;
};

/// Scales all the gradients by one factor, so that their joint norm is at most `max_norm`. Returns
/// the norm that they had, in float64.
Tensor clip_grad_norm_(const TensorList& parameters, double max_norm,
                       const ClipNormOptions& options = {});
/// Clamps each element of the gradients to [-limit, limit].
void clip_grad_value_(const TensorList& parameters, double limit);

}  // namespace twingrad
