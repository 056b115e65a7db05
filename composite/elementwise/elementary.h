// Elementwise functions that are defined from the primitive ones.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct RoundOptions {
  /// Digits after the point, or before it if negative.
  std::int64_t decimals = 0;
};

struct NanToNumOptions {
  double nan = 0;
  /// By default, the largest and the lowest finite number.
  std::optional<double> posinf{};
  std::optional<double> neginf{};
};

/// These have gradient zero.
Tensor trunc(const Tensor& x);
Tensor round(const Tensor& x, const RoundOptions& options);
/// The argument of a complex number, and so 0 or π for a real one.
Tensor angle(const Tensor& x);
/// A replaced element has gradient zero.
Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options = {});
/// sin(π x) / (π x), which is smooth at 0.
Tensor sinc(const Tensor& x);

/// A number wins against NaN. On a tie, `a` gets the gradient.
Tensor fmax(const Tensor& a, const Operand& b);
Tensor fmin(const Tensor& a, const Operand& b);
/// √(a² + b²), which behaves at the origin as `norm` does.
Tensor hypot(const Tensor& a, const Operand& b);
/// x log y, and 0 where x is 0 unless y is NaN.
Tensor xlogy(const Operand& x, const Operand& y);
/// start + weight (end - start), which is exact at both ends.
Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight);

}  // namespace twingrad
