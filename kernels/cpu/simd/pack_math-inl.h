// Elementary functions on a `Pack`, right over the whole range. The approximations hold only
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
#include <numbers>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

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

template <class T, class Mask>
HWY_INLINE Pack<T> guarded(Pack<T> x, Pack<T> y, Mask valid, Pack<T> fast,
                           double (*f)(double, double)) {
  if (HWY_LIKELY(hn::AllTrue(Tag<T>(), valid))) return fast;
  return where(valid, fast, by_lane(where(valid, 1, x), where(valid, 1, y), f));
}

/// `x` where it is `valid`, and elsewhere an argument that no approximation minds.
template <class T, class Mask>
HWY_INLINE auto safe(Pack<T> x, Mask valid) {
  return where(valid, x, 0.5).v;
}

/// From the constant term up. Horner's rule on pairs of terms halves its latency.
template <class T, class... Rest>
HWY_INLINE Pack<T> polynomial(Pack<T> x, double constant, double slope, Rest... rest) {
  const Pack<T> pair = mul_add<T>(x, slope, constant);
  if constexpr (sizeof...(rest) == 0) {
    return pair;
  } else if constexpr (sizeof...(rest) == 1) {
    return mul_add<T>(x * x, rest..., pair);
  } else {
    return mul_add(x * x, polynomial(x, rest...), pair);
  }
}

/// `F::wide` on the lanes as float64, and so with one rounding.
template <class F, class... Floats>
HWY_INLINE Pack<float> in_double(Floats... x) {
#if HWY_TARGET == HWY_SCALAR
  // Highway's own conversion would make an infinity finite on this target.
  return static_cast<float>(F::wide(Pack<double>(x.first_lane())...).first_lane());
#else
  const hn::Rebind<float, Tag<double>> narrow;
  const auto on = [&](auto... lanes) HWY_ATTR {
    return hn::DemoteTo(narrow, F::wide(Pack<double>(hn::PromoteTo(Tag<double>(), lanes))...).v);
  };
  return hn::Combine(Tag<float>(), on(hn::UpperHalf(narrow, x.v)...),
                     on(hn::LowerHalf(narrow, x.v)...));
#endif
}

/// `fast` where it is `valid`, and `F::wide(x)` elsewhere.
template <class F, class Mask>
HWY_INLINE Pack<float> refined(Pack<float> x, Mask valid, Pack<float> fast) {
  if (hn::AllTrue(Tag<float>(), valid)) return fast;
  return where(valid, fast, in_double<F>(x));
}

// exp(x) = 2ⁿ (1 + q) for the whole n nearest to x / ln 2, with q = expm1(x - n ln 2). Activations
// and softmax spend most of their time here, and this takes half the instructions of Highway's.
template <class T>
class Exponential {
 public:
  explicit HWY_INLINE Exponential(Pack<T> x)
      : rounded_(mul_add<T>(x, std::numbers::log2e, kRounder)) {
    // The first part of ln 2 is short enough for its product with n to be exact.
    constexpr double kHigh = kIsFloat ? 0x1.62e4p-1 : 0x1.62e42fefa2p-1;
    constexpr double kLow = kIsFloat ? 1.4286068203094173e-6 : 7.371002565167799e-13;
    const Pack<T> minus_n = kRounder - rounded_;
    const Pack<T> r = mul_add<T>(minus_n, kLow, mul_add<T>(minus_n, kHigh, x));
    q_ = mul_add(curvature(r), r * r, r);
  }

  /// exp(x) and expm1(x), where 2ⁿ is a normal number.
  HWY_INLINE Pack<T> value() const { return times(power_of_two(rounded_)); }
  HWY_INLINE Pack<T> less_one() const {
    const Pack<T> scale = power_of_two(rounded_);
    return mul_add(q_, scale, scale - 1);
  }
  /// exp(x), where 2 to the power of `n + lift` is one.
  HWY_INLINE Pack<T> value(Pack<T> lift) const {
    return times(power_of_two(rounded_ + lift)) * power_of_two(kRounder - lift);
  }

 private:
  static constexpr bool kIsFloat = sizeof(T) == 4;
  // Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
  static constexpr double kRounder = kIsFloat ? 0x1.8p23 + 127 : 0x1.8p52 + 1023;

  static HWY_INLINE Pack<T> power_of_two(Pack<T> rounded) {
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), rounded.v);
    return hn::BitCast(Tag<T>(), hn::ShiftLeft<std::numeric_limits<T>::digits - 1>(bits));
  }

  HWY_INLINE Pack<T> times(Pack<T> scale) const { return mul_add(q_, scale, scale); }

  // (expm1(r) - r) / r² for |r| <= ln 2 / 2, interpolated at Chebyshev's points.
  static HWY_INLINE Pack<T> curvature(Pack<T> r) {
    if constexpr (kIsFloat) {
      return polynomial(r, 0.5, 0.16666576845993977, 0.04166655443768594, 0.008363202971575855,
                        0.0013926213466332444);
    } else {
      return polynomial(r, 0.5000000000000001, 0.16666666666666669, 0.04166666666662399,
                        0.008333333333330051, 0.0013888888917281794, 0.00019841269863105968,
                        2.480152119021773e-5, 2.7557268378684192e-6, 2.7620138719733994e-7,
                        2.5100424157005067e-8);
    }
  }

  Pack<T> rounded_;
  Pack<T> q_;
};

template <class T>
HWY_INLINE Pack<T> exp(Pack<T> x) {
  const auto is_normal = abs(x) < (sizeof(T) == 4 ? 87 : 708);
  if (HWY_LIKELY(hn::AllTrue(Tag<T>(), is_normal))) return Exponential<T>(x).value();
  // Beyond this, the result is 0 or inf. NaN passes through.
  constexpr double kLimit = sizeof(T) == 4 ? 104 : 746;
  const Pack<T> lift = where(is_normal, 0, where(x < 0, 64, Pack<T>(-64)));
  return Exponential<T>(where(x > kLimit, kLimit, where(x < -kLimit, -kLimit, x))).value(lift);
}

template <class T>
HWY_INLINE Pack<T> expm1(Pack<T> x) {
  const Pack<T> fast = Exponential<T>(where(x > -80, x, -80)).less_one();
  return guarded(x, x < 80, Pack<T>(hn::CopySign(fast.v, x.v)), std::expm1);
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

// x - n π, for a multiple n of ½ below 4096. All parts of π but the last are short enough for their
// products with n to be exact.
template <class T>
HWY_INLINE Pack<T> less_half_turns(Pack<T> x, Pack<T> n) {
  if constexpr (sizeof(T) == 4) {
    return mul_add<T>(n, -1.5099579909783765e-7,
                      mul_add<T>(n, -0x1.fb4p-11, mul_add<T>(n, -0x1.92p+1, x)));
  } else {
    return mul_add<T>(n, -1.4887094960973246e-12, mul_add<T>(n, -0x1.921fb54442p+1, x));
  }
}

// (sin(r) - r) / r³ in z = r², for |r| <= π / 2, interpolated at Chebyshev's points.
template <class T>
HWY_INLINE Pack<T> sine_curvature(Pack<T> z) {
  if constexpr (sizeof(T) == 4) {
    return polynomial(z, -0.16666666663845778, 0.00833333276301946, -0.0001984108516998133,
                      2.7536358484546875e-6, -2.407776103894205e-8);
  } else {
    return polynomial(z, -0.16666666666666666, 0.008333333333333316, -0.00019841269841254974,
                      2.7557319219163234e-6, -2.505210761699618e-8, 1.6058977312463836e-10,
                      -7.643970296790515e-13, 2.73144476688594e-15);
  }
}

// sin(x) = (-1)ⁿ sin(x - n π), and cos(x) = (-1)ⁿ sin(|x| - (n - ½) π), for the whole n that leaves
// least. Rounding n by an addition spares the latency of a trip through the integers.
template <bool IsSine, class T>
HWY_INLINE Pack<T> reduced_wave(Pack<T> x) {
  constexpr double kRounder = sizeof(T) == 4 ? 0x1.8p23 : 0x1.8p52;
  const Pack<T> rounded = IsSine ? mul_add<T>(x, std::numbers::inv_pi, kRounder)
                                 : mul_add<T>(abs(x), std::numbers::inv_pi, 0.5) + kRounder;
  const Pack<T> n = rounded - kRounder;
  const Pack<T> r = IsSine ? less_half_turns(x, n) : less_half_turns(abs(x), n - 0.5);
  const auto bits = hn::BitCast(hn::RebindToUnsigned<Tag<T>>(), rounded.v);
  const Pack<T> flipped =
      hn::Xor(r.v, hn::BitCast(Tag<T>(), hn::ShiftLeft<8 * sizeof(T) - 1>(bits)));
  const Pack<T> z = r * r;
  return mul_add(sine_curvature(z), flipped * z, flipped);
}

// Reducing the argument leaves an error in proportion to it, which swamps a result near a root. At
// a peak, the result must be 1 and no more. The usual case takes no blend, for the sake of latency.
template <bool IsSine, class T>
HWY_INLINE Pack<T> wave(Pack<T> x, double (*f)(double)) {
  const auto in_range = abs(x) < 8192;
  const Pack<T> fast = reduced_wave<IsSine>(x);
  const auto valid = logical_and(logical_and(in_range, abs(fast) > abs(x) * 0x1p-16),
                                 abs(fast) < 1 - 4 * std::numeric_limits<T>::epsilon());
  if (HWY_LIKELY(hn::AllTrue(Tag<T>(), valid))) return fast;
  const auto is_zero = x == Pack<T>();
  return guarded(x, logical_or(valid, is_zero), where(is_zero, IsSine ? x : 1, fast), f);
}

template <class T>
HWY_INLINE Pack<T> sin(Pack<T> x) {
  return wave<true>(x, std::sin);
}

template <class T>
HWY_INLINE Pack<T> cos(Pack<T> x) {
  return wave<false>(x, std::cos);
}

HWY_INLINE Pack<double> tan(Pack<double> x) { return sin(x) / cos(x); }

struct NarrowTan {
  static HWY_INLINE Pack<double> wide(Pack<double> x) { return tan(x); }
};

HWY_INLINE Pack<float> tan(Pack<float> x) { return in_double<NarrowTan>(x); }

template <class T>
HWY_INLINE Pack<T> tanh(Pack<T> x) {
  const Pack<T> e = Exponential<T>(2 * where(abs(x) > 20, 20, abs(x))).less_one();
  return hn::CopySign((e / (e + 2)).v, x.v);
}

template <class T>
HWY_INLINE Pack<T> sinh(Pack<T> x) {
  const Pack<T> e = Exponential<T>(abs(x)).less_one();
  return guarded(x, abs(x) < 80, Pack<T>(hn::CopySignToAbs((0.5 * (e + e / (e + 1))).v, x.v)),
                 std::sinh);
}

template <class T>
HWY_INLINE Pack<T> cosh(Pack<T> x) {
  const Pack<T> e = Exponential<T>(abs(x)).value();
  return guarded(x, abs(x) < 80, 0.5 * (e + 1 / e), std::cosh);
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

template <class T>
HWY_INLINE Pack<T> atan2(Pack<T> y, Pack<T> x) {
  const Pack<T> ratio = y / x;
  const auto valid = abs(ratio) < 1e30;
  const Pack<T> angle = hn::Atan(Tag<T>(), where(valid, abs(ratio), 1).v);
  const Pack<T> is_left = hn::CopySign(Pack<T>(1).v, x.v);
  const Pack<T> size = where(is_left < 0, std::numbers::pi - angle, angle);
  return guarded(y, x, valid, Pack<T>(hn::CopySign(size.v, y.v)), std::atan2);
}

template <class T>
HWY_INLINE Pack<T> asinh(Pack<T> x) {
  const auto valid = abs(x) < 1e15;
  const Pack<T> a = safe(abs(x), valid);
  const Pack<T> size = log1p(a + a * a / (1 + sqrt(1 + a * a)));
  return guarded(x, valid, Pack<T>(hn::CopySign(size.v, x.v)), std::asinh);
}

template <class T>
HWY_INLINE Pack<T> acosh(Pack<T> x) {
  const auto valid = logical_and(x >= 1, x < 1e15);
  const Pack<T> t = safe(x - 1, valid);
  return guarded(x, valid, log1p(t + sqrt(t * (t + 2))), std::acosh);
}

template <class T>
HWY_INLINE Pack<T> atanh(Pack<T> x) {
  const auto valid = abs(x) < 1;
  const Pack<T> a = safe(abs(x), valid);
  const Pack<T> size = 0.5 * log1p((a + a) / (1 - a));
  return guarded(x, valid, Pack<T>(hn::CopySign(size.v, x.v)), std::atanh);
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

template <class T>
HWY_INLINE Pack<T> fmod(Pack<T> a, Pack<T> b) {
  return by_lane(a, b, std::fmod);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
