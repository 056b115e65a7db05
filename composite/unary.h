// Activations and `clamp`. The smooth activations stay finite in their tails at every order.
#pragma once

#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct SoftplusOptions {
  double beta = 1;
};

struct LeakyReluOptions {
  double negative_slope = 0.01;
};

struct EluOptions {
  double alpha = 1;
};

enum class GeluApproximation { kNone, kTanh };

struct GeluOptions {
  GeluApproximation approximate = GeluApproximation::kNone;
};

/// At least one bound is needed.
struct ClampOptions {
  std::optional<Scalar> min{};
  std::optional<Scalar> max{};
};

Tensor sigmoid(const Tensor& x);
Tensor logsigmoid(const Tensor& x);
/// log(1 + exp(beta x)) / beta. It has no threshold, and so keeps its curvature for large x.
Tensor softplus(const Tensor& x, const SoftplusOptions& options = {});
/// NaN propagates. The gradient at 0 is 0.
Tensor relu(const Tensor& x);
Tensor relu6(const Tensor& x);
Tensor leaky_relu(const Tensor& x, const LeakyReluOptions& options = {});
Tensor elu(const Tensor& x, const EluOptions& options = {});
Tensor silu(const Tensor& x);
Tensor gelu(const Tensor& x, const GeluOptions& options = {});
/// relu6(x + 3) / 6, and x times that.
Tensor hardsigmoid(const Tensor& x);
Tensor hardswish(const Tensor& x);
/// x / (1 + |x|).
Tensor softsign(const Tensor& x);
/// x tanh(softplus(x)).
Tensor mish(const Tensor& x);
/// silu(a) b.
Tensor swiglu(const Tensor& a, const Tensor& b);

/// The gradient passes at the bounds themselves.
Tensor clamp(const Tensor& x, const ClampOptions& options);
/// Each bound is a number, a tensor, or `Tensor()` for none.
Tensor clamp(const Tensor& x, const Operand& min, const Operand& max);

}  // namespace twingrad
