#include "twingrad/composite/statistics.h"

#include <algorithm>
#include <cmath>

#include "twingrad/composite/family.h"

namespace twingrad {

using namespace detail;

namespace {

constexpr ReduceOptions kKeep{.keepdim = true};

struct Deviations {
  // The second pass removes the rounding error of the first mean, so a constant gives exact zeros.
  Deviations(const Tensor& x, const Dims& dims, double correction) {
    require_dtype(x.dtype(), kFloats);
    const Tensor wide = widened(x);
    const Tensor shifted = wide - mean(detach(wide), dims, kKeep);
    values = shifted - mean(shifted, dims, kKeep);
    for (const std::int64_t dim : wrap_dims(dims, x.dim()))
      count *= static_cast<double>(x.size(dim));
    freedom = std::max(count - correction, 0.0);
  }

  Tensor values;
  double count = 1;
  double freedom = 0;
};

// |x|^p. Even powers avoid `abs`, whose kink would cost them their derivatives at 0.
Tensor powers(const Tensor& x, double p) {
  if (std::fmod(p, 2) != 0) return pow(abs(x), p);
  if (!is_complex(x.dtype())) return pow(x, p);
  return pow(square(real(x)) + square(imag(x)), p / 2);
}

// The norm is homogeneous, so dividing by a constant first changes none of its derivatives.
Tensor scaled_norm(const Tensor& x, double p, const Dims& dims) {
  const Tensor leading = (p > 0 ? amax : amin)(abs(detach(x)), dims, kKeep);
  const Tensor is_zero = leading == 0;
  const Tensor scale = where(logical_or(is_zero, isinf(leading)), 1, leading);
  const Tensor total = sum(powers(where(is_zero, 1, x / scale), p), dims, kKeep);
  return where(is_zero, 0, pow(total, 1 / p) * scale);
}

Tensor kept_norm(const Tensor& x, double p, const Dims& dims) {
  if (p == 1 || x.numel() == 0) return sum(abs(x), dims, kKeep);
  if (std::isinf(p)) return (p > 0 ? amax : amin)(abs(x), dims, kKeep);
  if (p == 0) return sum(sign(abs(x)), dims, kKeep);
  return scaled_norm(x, p, dims);
}

template <Tensor (*Spread)(const Tensor&, const Dims&, const VarOptions&)>
Tensor spread_with(const Tensor& x, const Dims& dims, double correction, bool keepdim) {
  return Spread(x, dims, {correction, keepdim});
}

}  // namespace

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("var");
  const Deviations d(x, dims, options.correction);
  return cast(mean(square(d.values), dims, {options.keepdim}) * (d.count / d.freedom), x.dtype());
}

Tensor std(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("std");
  const Deviations d(x, dims, options.correction);
  return cast(norm(d.values, 2, dims, {options.keepdim}) / std::sqrt(d.freedom), x.dtype());
}

Tensor norm(const Tensor& x, double p, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("norm");
  require_dtype(x.dtype(), kInexact);
  if (std::isnan(p)) fail(ErrorCode::kInvalidArgument, "p must not be NaN");
  const Shape shape = reduced_shape(x.shape(), wrap_dims(dims, x.dim()), options.keepdim);
  return cast(reshape(kept_norm(widened(x), p, dims), shape), real_type(x.dtype()));
}

Tensor any(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("any");
  const Tensor flags = cast(x, kBool);
  return x.numel() == 0 ? sum(flags, dims, options) != 0 : amax(flags, dims, options);
}

Tensor all(const Tensor& x, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("all");
  return logical_not(any(logical_not(x), dims, options));
}

Rows detail::statistics_ops() {
  return {
      {.name = "var",
       .signature = "x, dim=None, correction=1, keepdim=False",
       .invoke = bind<spread_with<var>>(),
       .dtypes = kFloats},
      {.name = "std",
       .signature = "x, dim=None, correction=1, keepdim=False",
       .invoke = bind<spread_with<twingrad::std>>(),
       .dtypes = kFloats},
      {.name = "norm",
       .signature = "x, p=2, dim=None, keepdim=False",
       .invoke = bind([](const Tensor& x, double p, const Dims& dims, bool keepdim) {
         return norm(x, p, dims, {keepdim});
       }),
       .dtypes = kInexact},
      {.name = "any",
       .signature = "x, dim=None, keepdim=False",
       .invoke = bind<reduce_with<any>>()},
      {.name = "all",
       .signature = "x, dim=None, keepdim=False",
       .invoke = bind<reduce_with<all>>()},
  };
}

}  // namespace twingrad
