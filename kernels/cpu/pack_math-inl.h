// Elementary functions on a `Pack`, right over the whole range. Highway's approximations hold only
// on part of it, so lanes outside go to the C library. The choice is made lane by lane: a result
// never depends on its neighbours, and so not on how an array was cut up.
#if defined(TWINGRAD_PACK_MATH_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_PACK_MATH_INL_H
#undef TWINGRAD_PACK_MATH_INL_H
#else
#define TWINGRAD_PACK_MATH_INL_H
#endif

#include <hwy/contrib/math/math-inl.h>

#include <cmath>
#include <limits>

#include "twingrad/kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

template <class T>
using Tag = typename Pack<T>::Tag;

// Equal neighbours, as in a padded tail, share one call.
template <class T, class... Rest>
HWY_NOINLINE void call_on_lanes(double (*f)(double, Rest...), T* x, const T* y) {
  T previous_x = 0;
  for (std::int64_t i = 0; i < Pack<T>::kLanes; ++i) {
    const bool repeats = i > 0 && x[i] == previous_x && x[i] != 0 && y[i] == y[i - 1] && y[i] != 0;
    previous_x = x[i];
    x[i] = repeats ? x[i - 1] : static_cast<T>(f(x[i], static_cast<Rest>(y[i])...));
  }
}

/// The C library's float64 `f` on each lane, which rounds float32 results almost perfectly.
template <class T>
HWY_INLINE Pack<T> by_lane(Pack<T> x, double (*f)(double)) {
  T lanes[Pack<T>::kLanes];
  T ones[Pack<T>::kLanes];
  x.store(lanes);
  Pack<T>(1).store(ones);
  call_on_lanes(f, lanes, ones);
  return Pack<T>::load(lanes);
}

template <class T>
HWY_INLINE Pack<T> by_lane(Pack<T> x, Pack<T> y, double (*f)(double, double)) {
  T lanes[Pack<T>::kLanes];
  T others[Pack<T>::kLanes];
  x.store(lanes);
  y.store(others);
  call_on_lanes(f, lanes, others);
  return Pack<T>::load(lanes);
}

/// `fast` where it is `valid`, and `f(x)` elsewhere.
template <class T, class Mask>
HWY_INLINE Pack<T> guarded(Pack<T> x, Mask valid, Pack<T> fast, double (*f)(double)) {
  if (HWY_LIKELY(hn::AllTrue(Tag<T>(), valid))) return fast;
  return where(valid, fast, by_lane(where(valid, 1, x), f));
}

/// `x` where it is `valid`, and elsewhere an argument that no approximation minds.
template <class T, class Mask>
HWY_INLINE auto safe(Pack<T> x, Mask valid) {
  return where(valid, x, 0.5).v;
}

// Arguments are clamped to where the result is 0 or inf, so that masked logits stay on this path.
template <class T>
HWY_INLINE Pack<T> exp(Pack<T> x) {
  constexpr double kLimit = sizeof(T) == 4 ? 104 : 746;
  const Pack<T> clamped = where(x < kLimit, where(x > -kLimit, x, -kLimit), kLimit);
  return where(isnan(x), x, Pack<T>(hn::Exp(Tag<T>(), clamped.v)));
}

template <class T>
HWY_INLINE Pack<T> expm1(Pack<T> x) {
  const auto valid = x < 80;
  const Pack<T> fast = hn::Expm1(Tag<T>(), safe(where(x > -80, x, -80), valid));
  return guarded(x, valid, Pack<T>(hn::CopySign(fast.v, x.v)), std::expm1);
}

template <class T>
HWY_INLINE Pack<T> log(Pack<T> x) {
  const auto valid = logical_and(x > 0, x <= std::numeric_limits<T>::max());
  return guarded(x, valid, Pack<T>(hn::Log(Tag<T>(), safe(x, valid))), std::log);
}

// With u = 1 + x rounded, log(u) + (x - (u - 1)) / u restores what the rounding lost.
template <class T>
HWY_INLINE Pack<T> log1p(Pack<T> x) {
  const auto valid = logical_and(x > -1, x <= std::numeric_limits<T>::max());
  const Pack<T> t = safe(x, valid);
  const Pack<T> u = 1 + t;
  const Pack<T> fast = Pack<T>(hn::Log(Tag<T>(), u.v)) + (t - (u - 1)) / u;
  return guarded(x, valid, Pack<T>(hn::CopySign(fast.v, x.v)), std::log1p);
}

// Reducing the argument leaves an error in proportion to it, which swamps a result near a root. At
// a peak, the result must be 1 and no more.
template <class T, class Mask>
HWY_INLINE Pack<T> guarded_wave(Pack<T> x, Mask in_range, Pack<T> fast, double (*f)(double)) {
  const auto is_clear = logical_and(abs(fast) >= abs(x) * 0x1p-16,
                                    abs(fast) < 1 - 4 * std::numeric_limits<T>::epsilon());
  return guarded(x, logical_or(logical_and(in_range, is_clear), x == Pack<T>()), fast, f);
}

template <class T>
HWY_INLINE Pack<T> sin(Pack<T> x) {
  const auto in_range = abs(x) < 8192;
  const Pack<T> fast = hn::Sin(Tag<T>(), safe(x, in_range));
  return guarded_wave(x, in_range, where(x == Pack<T>(), x, fast), std::sin);
}

template <class T>
HWY_INLINE Pack<T> cos(Pack<T> x) {
  const auto in_range = abs(x) < 8192;
  const Pack<T> fast = hn::Cos(Tag<T>(), safe(x, in_range));
  return guarded_wave(x, in_range, where(x == Pack<T>(), 1, fast), std::cos);
}

template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> x) {
  const Pack<T> e = hn::Expm1(Tag<T>(), (2 * where(abs(x) < 20, abs(x), 20)).v);
  return where(isnan(x), x, Pack<T>(hn::CopySignToAbs((e / (e + 2)).v, x.v)));
}

template <class T>
HWY_INLINE Pack<T> sinh(Pack<T> x) {
  const auto valid = abs(x) < 80;
  const Pack<T> e = hn::Expm1(Tag<T>(), safe(abs(x), valid));
  return guarded(x, valid, Pack<T>(hn::CopySignToAbs((0.5 * (e + e / (e + 1))).v, x.v)), std::sinh);
}

template <class T>
HWY_INLINE Pack<T> cosh(Pack<T> x) {
  const auto valid = abs(x) < 80;
  const Pack<T> e = hn::Exp(Tag<T>(), safe(abs(x), valid));
  return guarded(x, valid, 0.5 * (e + 1 / e), std::cosh);
}

template <class T>
HWY_INLINE Pack<T> asin(Pack<T> x) {
  const auto valid = abs(x) <= 1;
  return guarded(x, valid, Pack<T>(hn::Asin(Tag<T>(), safe(x, valid))), std::asin);
}

template <class T>
HWY_INLINE Pack<T> acos(Pack<T> x) {
  const auto valid = abs(x) <= 1;
  return guarded(x, valid, Pack<T>(hn::Acos(Tag<T>(), safe(x, valid))), std::acos);
}

template <class T>
HWY_INLINE Pack<T> atan(Pack<T> x) {
  const auto valid = abs(x) < 1e30;
  return guarded(x, valid, Pack<T>(hn::Atan(Tag<T>(), safe(x, valid))), std::atan);
}

// Highway's scalar target rounds through int32, and so only small numbers.
#if HWY_TARGET == HWY_SCALAR
template <class T>
HWY_INLINE Pack<T> floor(Pack<T> x) {
  return by_lane(x, std::floor);
}
template <class T>
HWY_INLINE Pack<T> ceil(Pack<T> x) {
  return by_lane(x, std::ceil);
}
template <class T>
HWY_INLINE Pack<T> round(Pack<T> x) {
  return by_lane(x, std::nearbyint);
}
#else
template <class T>
HWY_INLINE Pack<T> floor(Pack<T> x) {
  return hn::Floor(x.v);
}
template <class T>
HWY_INLINE Pack<T> ceil(Pack<T> x) {
  return hn::Ceil(x.v);
}
template <class T>
HWY_INLINE Pack<T> round(Pack<T> x) {
  return hn::Round(x.v);
}
#endif

// clang-format off
template <class T> HWY_INLINE Pack<T> tan(Pack<T> x) { return by_lane(x, std::tan); }
template <class T> HWY_INLINE Pack<T> asinh(Pack<T> x) { return by_lane(x, std::asinh); }
template <class T> HWY_INLINE Pack<T> acosh(Pack<T> x) { return by_lane(x, std::acosh); }
template <class T> HWY_INLINE Pack<T> atanh(Pack<T> x) { return by_lane(x, std::atanh); }
template <class T> HWY_INLINE Pack<T> erf(Pack<T> x) { return by_lane(x, std::erf); }
template <class T> HWY_INLINE Pack<T> erfc(Pack<T> x) { return by_lane(x, std::erfc); }
template <class T> HWY_INLINE Pack<T> pow(Pack<T> a, Pack<T> b) { return by_lane(a, b, std::pow); }
template <class T> HWY_INLINE Pack<T> fmod(Pack<T> a, Pack<T> b) { return by_lane(a, b, std::fmod); }
template <class T> HWY_INLINE Pack<T> atan2(Pack<T> a, Pack<T> b) { return by_lane(a, b, std::atan2); }
// clang-format on

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
