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

  Tensor unless_empty(const Tensor& spread) const { return count > 0 ? spread : spread * NAN; }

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

// (x, p), with the dims kept. Dividing by the leading element first keeps the powers in range.
Tensors scaled_norm_composite(Inputs in, const Attrs& attrs) {
  const double p = number_in(array_of(in[1])).real();
  const Tensor leading = (p > 0 ? amax : amin)(abs(in[0]), attrs.dims, kKeep);
  const Tensor scale = where(logical_or(leading == 0, isinf(leading)), 1, leading);
  return {pow(sum(powers(in[0] / scale, p), attrs.dims, kKeep), 1 / p) * scale};
}

// g u |u|^(p-2) with u = x / norm, which is never large. It is 0 where the norm is.
void scaled_norm_rule(RuleCall& r) {
  const double p = number_in(array_of(r.input(1))).real();
  const Tensor& x = r.input(0);
  const Tensor flat = p < 2 ? logical_or(r.output() == 0, x == 0) : r.output() == 0;
  const Tensor u = where(flat, 1, x) / where(r.output() == 0, 1, r.output());
  const bool has_kink = !is_complex(x.dtype()) && std::fmod(p, 2) != 0;
  const Tensor slope = has_kink ? sign(u) * pow(abs(u), p - 1) : u * powers(u, p - 2);
  r.give(0, r.grad() * where(flat, 0, slope));
}

Tensor scaled_norm(const Tensor& x, double p, const Dims& dims) {
  Attrs attrs{.dims = wrap_dims(dims, x.dim())};
  attrs.shape = reduced_shape(x.shape(), attrs.dims, true);
  return call(op<"norm">(), {x, Operand(p).tensor()}, attrs);
}

Tensor kept_norm(const Tensor& x, double p, const Dims& dims) {
  if (p == 1 || x.numel() == 0) return sum(abs(x), dims, kKeep);
  if (std::isinf(p)) return (p > 0 ? amax : amin)(abs(x), dims, kKeep);
  if (p == 0) return sum(where(isnan(x), 1, sign(abs(x))), dims, kKeep);
  return scaled_norm(x, p, dims);
}

template <Tensor (*Spread)(const Tensor&, const Dims&, const VarOptions&)>
Tensor spread_with(const Tensor& x, const Dims& dims, double correction, bool keepdim,
                   bool unbiased) {
  return Spread(x, dims, {unbiased ? correction : 0, keepdim});
}

}  // namespace

Tensor var(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("var");
  const Deviations d(x, dims, options.correction);
  return cast(d.unless_empty(sum(d.values * (d.values / d.freedom), dims, {options.keepdim})),
              x.dtype());
}

Tensor std(const Tensor& x, const Dims& dims, const VarOptions& options) {
  const CallScope scope("std");
  const Deviations d(x, dims, options.correction);
  return cast(d.unless_empty(norm(d.values / std::sqrt(d.freedom), 2, dims, {options.keepdim})),
              x.dtype());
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

Ops detail::statistics_ops() {
  return {
      {.name = "var",
       .function = {"x, dim=None, correction=1, keepdim=False, unbiased=True",
                    bind<spread_with<var>>()},
       .dtypes = kFloats},
      {.name = "std",
       .function = {"x, dim=None, correction=1, keepdim=False, unbiased=True",
                    bind<spread_with<twingrad::std>>()},
       .dtypes = kFloats},
      {.name = "norm",
       .function = {"x, p=2, dim=None, keepdim=False",
                    bind([](const Tensor& x, double p, const Dims& dims, bool keepdim) {
                      return norm(x, p, dims, {keepdim});
                    })},
       .dtypes = kInexact,
       .primitive = {.check =
                         [](Inputs in, const Attrs& attrs) {
                           return one_output(attrs.shape, real_type(in[0].dtype()));
                         },
                     .composite = scaled_norm_composite,
                     .saves = save_everything,
                     .backward = scaled_norm_rule}},
      {.name = "any", .function = {"x, dim=None, keepdim=False", bind<reduce_with<any>>()}},
      {.name = "all", .function = {"x, dim=None, keepdim=False", bind<reduce_with<all>>()}},
  };
}

}  // namespace twingrad
