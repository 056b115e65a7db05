// PyTorch's initializers. Each fills a weight of [out, in, ...] in place, from
// `default_generator()`, and returns it. They need no `NoGradGuard`.
#pragma once

#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class Nonlinearity { kLinear, kSigmoid, kTanh, kRelu, kLeakyRelu };
enum class Fan { kIn, kOut };

/// The factor on a weight's spread that keeps the variance steady through this nonlinearity.
double calculate_gain(Nonlinearity nonlinearity, double negative_slope = 0.01);

struct XavierOptions {
  double gain = 1;
};

struct KaimingOptions {
  /// The negative slope of a leaky ReLU.
  double a = 0;
  Fan mode = Fan::kIn;
  Nonlinearity nonlinearity = Nonlinearity::kLeakyRelu;
};

/// The standard deviation is gain sqrt(2 / (fan in + fan out)) (Glorot and Bengio 2010).
Tensor xavier_uniform_(const Tensor& weight, const XavierOptions& options = {});
Tensor xavier_normal_(const Tensor& weight, const XavierOptions& options = {});
/// The standard deviation is gain / sqrt(fan) (He et al. 2015).
Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options = {});
Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options = {});

/// For any shape.
Tensor uniform_(const Tensor& x, double low = 0, double high = 1);
Tensor normal_(const Tensor& x, double mean = 0, double deviation = 1);
Tensor zeros_(const Tensor& x);

}  // namespace twingrad
