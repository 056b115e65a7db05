// Powers on a `Pack`. As in pack_math-inl.h, each lane chooses its own method.
#if defined(TWINGRAD_PACK_POW_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_PACK_POW_INL_H
#undef TWINGRAD_PACK_POW_INL_H
#else
#define TWINGRAD_PACK_POW_INL_H
#endif

#include "twingrad/kernels/cpu/simd/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

inline constexpr double kMostFactors = 8;

// aᵇ by multiplying, for a whole b of at most `kMostFactors` in size.
HWY_INLINE Pack<double> whole_power(Pack<double> a, Pack<double> b) {
  Pack<double> left = abs(b);
  Pack<double> power = 1;
  for (int bit = kMostFactors; bit > 0; bit /= 2) {
    power = where(left >= bit, power * power * a, power * power);
    left = where(left >= bit, left - bit, left);
  }
  return hn::AllFalse(Tag<double>(), b < 0) ? power : where(b < 0, 1 / power, power);
}

// For a normal a > 0. exp(b log a) magnifies the logarithm's error, so that is carried in two
// parts, which is enough for |b| <= 32. It needs a fused `mul_add`.
HWY_INLINE Pack<double> precise_power(Pack<double> a, Pack<double> b) {
  using P = Pack<double>;
  // a = 2ᵏ m, with m within a factor of √2 of 1.
  const hn::RebindToUnsigned<Tag<double>> words;
  const auto exponent = hn::ShiftRight<52>(hn::BitCast(words, (a * std::numbers::sqrt2).v));
  const P k = P(hn::Or(hn::BitCast(Tag<double>(), exponent), P(0x1p52).v)) - (0x1p52 + 1023);
  const P m = a / P(hn::BitCast(Tag<double>(), hn::ShiftLeft<52>(exponent)));
  // log m = 2 atanh(s), with s = (m - 1) / (m + 1).
  const P sum = m + 1;
  const P s = (m - 1) / sum;
  const P s_rest = (mul_add(-s, sum, m - 1) - s * (m - (sum - 1))) * (1 - s);
  const P z = s * s;
  const P series = polynomial(z, 2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9, 2.0 / 11, 2.0 / 13, 2.0 / 15,
                              2.0 / 17, 2.0 / 19, 2.0 / 21, 2.0 / 23);
  const P whole = k * 0x1.62e42fefa2p-1;
  const P high = whole + 2 * s;
  const P low =
      mul_add(s * z, series, whole - high + 2 * s + k * 7.371002565167799e-13 + s_rest * (1 + z));
  const P product = b * high;
  const P product_rest = mul_add(b, low, mul_add(b, high, -product));
  const P t = product + product_rest;
  const P power = exp(t);
  return mul_add(power, product - t + product_rest, power);
}

// For results in float32, a plain logarithm in float64 is precise enough.
template <bool IsNarrow>
struct Power {
  static HWY_INLINE Pack<double> wide(Pack<double> a, Pack<double> b) {
    const auto is_whole = floor(b) == b;
    const auto multiplies = logical_and(is_whole, abs(b) <= kMostFactors);
    Pack<double> power = whole_power(a, b);
    auto valid = multiplies;
    if (!hn::AllTrue(Tag<double>(), multiplies) && (IsNarrow || HWY_NATIVE_FMA)) {
      // In float64, the C library takes the larger whole powers, since its exact ones are exact.
      auto suits = logical_and(a > 0x1p-1000, a < 0x1p1000);
      if constexpr (!IsNarrow) suits = logical_and(suits, hn::AndNot(is_whole, abs(b) <= 32));
      const Pack<double> base = safe(a, suits);
      power = where(multiplies, power, IsNarrow ? exp(b * log(base)) : precise_power(base, b));
      valid = logical_or(valid, suits);
    }
    const auto is_in_range = logical_and(abs(power) > 0x1p-1000, abs(power) < 0x1p1000);
    const auto is_zero = logical_and(multiplies, a == Pack<double>());
    return guarded(a, b, logical_or(logical_and(valid, is_in_range), is_zero), power, std::pow);
  }
};

HWY_NOINLINE inline Pack<double> pow(Pack<double> a, Pack<double> b) {
  return Power<false>::wide(a, b);
}
HWY_NOINLINE inline Pack<float> pow(Pack<float> a, Pack<float> b) {
  return in_double<Power<true>>(a, b);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
