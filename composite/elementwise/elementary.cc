#include "twingrad/composite/elementwise/elementary.h"

#include <algorithm>
#include <numbers>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The inexact dtype of a function of these operands, and each of them in the precision that it
// computes in.
struct Operation {
  Operation(Inputs operands, DTypeSet allowed) : dtype(result_type(operands)) {
    if (!is_differentiable(dtype)) dtype = kFloat32;
    require_dtype(dtype, allowed);
    for (const Tensor& x : operands) {
      if (!checked_array(x).is_weak()) partner = x;
    }
  }
  Tensor operator()(const Operand& x) const {
    return cast_beside(x.tensor(), compute_type(dtype), partner.defined() ? partner : x.tensor());
  }

  DType dtype;
  Tensor partner;
};

// Near 0, the derivatives of the quotient would cancel. Further out, whole turns are taken off
// before π rounds them.
Tensor wide_sinc(const Tensor& x) {
  constexpr int kTerms = 12;
  const Tensor is_small = abs(x) < 0.5;
  const Tensor z = square(where(is_small, x, 0) * std::numbers::pi);
  Tensor series = 1 - z / (2 * kTerms * (2 * kTerms + 1));
  for (int k = kTerms - 1; k > 0; --k) series = 1 - series * z / (2 * k * (2 * k + 1));
  const Tensor far = where(logical_or(is_small, isinf(x)), 1, x);
  const Tensor whole = round(as_constant(far));
  const Tensor sine = sin((far - whole) * std::numbers::pi) * (1 - 2 * (whole % 2));
  return where(is_small, series, sine / far * std::numbers::inv_pi);
}

}  // namespace

Tensor trunc(const Tensor& x) {
  const CallScope scope("trunc");
  require_dtype(x.dtype(), kReals);
  return div(x, 1, {Rounding::kTrunc});
}

// A number whose scaled value is whole already has no digit to lose.
Tensor round(const Tensor& x, const RoundOptions& options) {
  const CallScope scope("round");
  if (options.decimals == 0 || (is_integer(x.dtype()) && options.decimals > 0)) return round(x);
  require_dtype(x.dtype(), kReals);
  const double unit =
      std::pow(10.0, std::min(std::abs(static_cast<double>(options.decimals)), 308.0));
  if (is_integer(x.dtype())) {
    if (unit > 1e18) return zeros_like(x);
    const auto whole = static_cast<int64_t>(unit);
    const Tensor wide = cast(x, kInt64);
    const Tensor below = div(wide, whole, {Rounding::kFloor});
    return cast((below + (2 * (wide % whole) + below % 2 > whole)) * whole, x.dtype());
  }
  const Tensor wide = in_widest(x);
  const Tensor scaled = options.decimals > 0 ? wide * unit : wide / unit;
  const Tensor back = options.decimals > 0 ? round(scaled) / unit : round(scaled) * unit;
  return cast(where(abs(scaled) < 0x1p52, back, as_constant(wide)), x.dtype());
}

Tensor angle(const Tensor& x) {
  const CallScope scope("angle");
  if (is_complex(x.dtype())) return atan2(imag(x), real(x));
  return where(x < 0, std::numbers::pi, 0 * sign(inexact(x)));
}

Tensor nan_to_num(const Tensor& x, const NanToNumOptions& options) {
  const CallScope scope("nan_to_num");
  if (is_complex(x.dtype()))
    return complex(nan_to_num(real(x), options), nan_to_num(imag(x), options));
  if (!is_floating(x.dtype())) return clone(x);
  const double largest = largest_finite(x.dtype());
  const Tensor bounded = where(x == -INFINITY, options.neginf.value_or(-largest), x);
  return where(isnan(x), options.nan,
               where(x == INFINITY, options.posinf.value_or(largest), bounded));
}

Tensor sinc(const Tensor& x) {
  return rounding_once("sinc", x, [](const Tensor& t) { return wide_sinc(in_widest(t)); });
}

Tensor fmax(const Tensor& a, const Operand& b) {
  const CallScope scope("fmax");
  return where(logical_or(a < b, isnan(a)), b, a);
}

Tensor fmin(const Tensor& a, const Operand& b) {
  const CallScope scope("fmin");
  return where(logical_or(a > b, isnan(a)), b, a);
}

Tensor hypot(const Tensor& a, const Operand& b) {
  const CallScope scope("hypot");
  const Operation typed({a, b.tensor()}, kFloats);
  const Shape shape = broadcast_shapes(a.shape(), b.tensor().shape());
  const Tensor both = stack({broadcast_to(typed(a), shape), broadcast_to(typed(b), shape)});
  return cast(where(any(isinf(both), 0), INFINITY, norm(both, 2, 0)), typed.dtype);
}

Tensor xlogy(const Operand& x, const Operand& y) {
  const CallScope scope("xlogy");
  const Operation typed({x.tensor(), y.tensor()}, kFloats);
  const Tensor factor = typed(x);
  const Tensor argument = typed(y);
  const Tensor is_void = logical_and(factor == 0, logical_or(argument <= 0, isinf(argument)));
  return cast(factor * log(where(is_void, 1, argument)), typed.dtype);
}

Tensor lerp(const Tensor& start, const Tensor& end, const Operand& weight) {
  const CallScope scope("lerp");
  const Operation typed({start, end, weight.tensor()}, kInexact);
  const Tensor a = typed(start);
  const Tensor b = typed(end);
  const Tensor w = typed(weight);
  const Tensor is_early = abs(w) < 0.5;
  return cast(where(is_early, a, b) + where(is_early, w, w - 1) * (b - a), typed.dtype);
}

Ops detail::elementary_ops() {
  using MaybeNumber = std::optional<double>;
  return {
      {.name = "trunc", .function = {"x", bind<trunc>()}, .dtypes = kReals},
      {.name = "angle", .function = {"x", bind<angle>()}, .dtypes = kNumbers},
      {.name = "nan_to_num",
       .function = {"x, nan=0, posinf=None, neginf=None",
                    bind([](const Tensor& x, MaybeNumber nan, MaybeNumber high, MaybeNumber low) {
                      return nan_to_num(x, {nan.value_or(0), high, low});
                    })}},
      {.name = "sinc", .function = {"x", bind<sinc>()}, .dtypes = kFloats},
      {.name = "fmax", .function = {"a, b", bind<fmax>()}, .dtypes = kOrdered},
      {.name = "fmin", .function = {"a, b", bind<fmin>()}, .dtypes = kOrdered},
      {.name = "hypot", .function = {"a, b", bind<hypot>()}, .dtypes = kFloats},
      {.name = "xlogy", .function = {"x, y", bind<xlogy>()}, .dtypes = kFloats},
      {.name = "lerp", .function = {"start, end, weight", bind<lerp>()}, .dtypes = kInexact},
  };
}

}  // namespace twingrad
