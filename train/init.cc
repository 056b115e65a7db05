#include "twingrad/train/init.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

double fan(const Tensor& weight, Fan mode) {
  if (weight.dim() < 2) {
    fail(ErrorCode::kShape, "expected a weight of [out, in, ...], got shape ", weight.shape());
  }
  const std::int64_t field = extent(weight.shape(), 2, weight.dim());
  return std::max(static_cast<double>(weight.size(mode == Fan::kIn ? 1 : 0) * field), 1.0);
}

double deviation_for(const Tensor& weight, const XavierOptions& options) {
  return options.gain * std::sqrt(2 / (fan(weight, Fan::kIn) + fan(weight, Fan::kOut)));
}

double deviation_for(const Tensor& weight, const KaimingOptions& options) {
  return calculate_gain(options.nonlinearity, options.a) / std::sqrt(fan(weight, options.mode));
}

Tensor uniform_with(const Tensor& weight, double deviation) {
  return uniform_(weight, -std::numbers::sqrt3 * deviation, std::numbers::sqrt3 * deviation);
}

// Half types are drawn in float32 and rounded once.
Tensor filled(const Tensor& x, Tensor (*draw)(const Tensor&, const TensorOptions&), double offset,
              double scale) {
  require_dtype(x.dtype(), kFloats);
  if (!(scale >= 0 && std::isfinite(scale + offset))) {
    fail(ErrorCode::kInvalidArgument, "the spread must be finite and 0 or more, got ", scale,
         " from ", offset);
  }
  const NoGradGuard no_grad;
  return x.copy_(draw(x, {.dtype = compute_type(x.dtype())}) * scale + offset);
}

}  // namespace

double calculate_gain(Nonlinearity nonlinearity, double negative_slope) {
  if (nonlinearity == Nonlinearity::kTanh) return 5.0 / 3;
  if (nonlinearity == Nonlinearity::kRelu) return std::numbers::sqrt2;
  if (nonlinearity != Nonlinearity::kLeakyRelu) return 1;
  return std::sqrt(2 / (1 + negative_slope * negative_slope));
}

Tensor xavier_uniform_(const Tensor& weight, const XavierOptions& options) {
  const CallScope scope("xavier_uniform_");
  return uniform_with(weight, deviation_for(weight, options));
}

Tensor xavier_normal_(const Tensor& weight, const XavierOptions& options) {
  const CallScope scope("xavier_normal_");
  return normal_(weight, 0, deviation_for(weight, options));
}

Tensor kaiming_uniform_(const Tensor& weight, const KaimingOptions& options) {
  const CallScope scope("kaiming_uniform_");
  return uniform_with(weight, deviation_for(weight, options));
}

Tensor kaiming_normal_(const Tensor& weight, const KaimingOptions& options) {
  const CallScope scope("kaiming_normal_");
  return normal_(weight, 0, deviation_for(weight, options));
}

Tensor uniform_(const Tensor& x, double low, double high) {
  const CallScope scope("uniform_");
  return filled(x, rand_like, low, high - low);
}

Tensor normal_(const Tensor& x, double mean, double deviation) {
  const CallScope scope("normal_");
  return filled(x, randn_like, mean, deviation);
}

Tensor zeros_(const Tensor& x) {
  const CallScope scope("zeros_");
  const NoGradGuard no_grad;
  return x.zero_();
}

}  // namespace twingrad
