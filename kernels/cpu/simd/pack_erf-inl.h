// The error functions on a `Pack`.
#if defined(TWINGRAD_PACK_ERF_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_PACK_ERF_INL_H
#undef TWINGRAD_PACK_ERF_INL_H
#else
#define TWINGRAD_PACK_ERF_INL_H
#endif

#include "twingrad/kernels/cpu/simd/pack_math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// Ten digits of erfc, wherever a float32 can tell it from 0.
HWY_INLINE Pack<double> coarse_erfc(Pack<double> x) {
  const auto vanishes = abs(x) > 10.2;
  const Pack<double> a = where(vanishes, 0, abs(x));
  const Pack<double> t = 3 / (3 + a);
  // erfc(a) exp(a²) / t, interpolated at Chebyshev's points.
  const Pack<double> scaled = polynomial(
      t, 0.18806782653946172, 0.1879395104175248, 0.17909717616914997, 0.14618955015765578,
      0.17647914953252808, -0.06820048263888379, 0.426485985577521, -0.5756777865230766,
      0.6804950802384897, -0.4987982115469328, 0.1855715791220959, -0.02764937708302437);
  const Pack<double> tail = where(vanishes, 0, Exponential<double>(-(a * a)).value() * t * scaled);
  return where(x < 0, 2 - tail, tail);
}

struct NarrowErfc {
  static HWY_INLINE Pack<double> wide(Pack<double> x) { return coarse_erfc(x); }
};

// Near 0, where 1 - erfc(x) cancels, the series takes over.
struct NarrowErf {
  static HWY_INLINE Pack<double> wide(Pack<double> x) {
    const Pack<double> series =
        2 * std::numbers::inv_sqrtpi * x * polynomial(x * x, 1.0, -1.0 / 3, 0.1);
    return where(abs(x) < 0x1p-4, series, 1 - coarse_erfc(x));
  }
};

HWY_INLINE Pack<float> erf(Pack<float> x) { return in_double<NarrowErf>(x); }
HWY_INLINE Pack<float> erfc(Pack<float> x) { return in_double<NarrowErfc>(x); }

// For |x| <= 0.8. erf(x) / x - 1 is interpolated at Chebyshev's points.
HWY_INLINE Pack<double> erf_near_zero(Pack<double> x) {
  const Pack<double> excess =
      polynomial(x * x, 0.1283791670955126, -0.3761263890318375, 0.1128379167095499,
                 -0.026866170645091635, 0.005223977624843868, -0.0008548326970088456,
                 0.00012055329960864425, -1.4925537564176553e-05, 1.6459296345395267e-06,
                 -1.6319093857978072e-07, 1.4310100743152348e-08, -9.174107620833158e-10);
  return mul_add(excess, x, x);
}

// For 0.5 <= a <= 26.5. So is (1 + 2 a) exp(a²) erfc(a) - 1. The square is taken in two parts, of
// which the first is exact.
HWY_INLINE Pack<double> erfc_tail(Pack<double> a) {
  const Pack<double> excess = polynomial(
      (a - 4) / (a + 4), 0.23299511862555253, -0.13962111684056178, 0.015379652102613656,
      0.06809705425459915, -0.10103906603591493, 0.09373283500187585, -0.06633036582183972,
      0.037167515476245507, -0.016197733937280294, 0.00503197056528375, -0.000757774156701928,
      -0.0001992600982605272, 0.0001506255047882669, -2.4386769055789138e-05,
      -1.1232622964449603e-05, 5.68072876739893e-06, 3.120231270344319e-07, -7.833392042558632e-07,
      5.6149558069725166e-08, 7.475598736686845e-08, -8.200361849091581e-09);
  const Pack<double> head = a + 0x1p31 - 0x1p31;
  const Pack<double> rest = (head - a) * (head + a);
  const Pack<double> both = mul_add(rest * (1 + 0.5 * rest), 1 + excess, excess);
  const Pack<double> share = Exponential<double>(-(head * head)).value() / (1 + 2 * a);
  return mul_add(share, both, share);
}

HWY_INLINE Pack<double> erf(Pack<double> x) {
  const auto is_small = abs(x) < 0.8;
  const Pack<double> near = erf_near_zero(where(is_small, x, 0));
  if (hn::AllTrue(Tag<double>(), is_small)) return near;
  const Pack<double> far = 1 - erfc_tail(where(abs(x) > 6, 6, abs(x)));
  return where(is_small, near, Pack<double>(hn::CopySign(far.v, x.v)));
}

HWY_INLINE Pack<double> erfc(Pack<double> x) {
  const auto is_small = abs(x) < 0.5;
  const Pack<double> tail = erfc_tail(where(abs(x) > 26, 26, abs(x)));
  const Pack<double> far = where(x < 0, 2 - tail, tail);
  return guarded(x, x <= 26, where(is_small, 1 - erf_near_zero(where(is_small, x, 0)), far),
                 std::erfc);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
