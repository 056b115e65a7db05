#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct LayerNormOptions {
  double eps = 1e-5;
};

struct DropoutOptions {
  double p = 0.5;
  bool training = true;
};

/// (x - mean) / sqrt(variance + eps) * weight + bias over the last dims of `x`, which must be
/// `normalized_shape`. The weight and bias are optional, and have that shape.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, const LayerNormOptions& options = {});

/// In training, zeroes each element with probability p and divides the others by 1 - p.
Tensor dropout(const Tensor& x, const DropoutOptions& options = {});

}  // namespace twingrad
