// The butterflies of the fast Fourier transform. Each works on runs of neighbours that share their
// roots of unity: all the lines, times the transforms that earlier passes have split off.
#include <algorithm>

#include "twingrad/kernels/cpu/grids/fft.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/grids/fft_pass_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

template <class T>
struct Phasors {
  HWY_INLINE Phasors operator+(Phasors z) const { return {re + z.re, im + z.im}; }
  HWY_INLINE Phasors operator-(Phasors z) const { return {re - z.re, im - z.im}; }
  HWY_INLINE Phasors operator*(std::complex<T> w) const {
    return {mul_add(re, Pack<T>(w.real()), im * -w.imag()),
            mul_add(re, Pack<T>(w.imag()), im * w.real())};
  }
  /// Adds z times a real number.
  HWY_INLINE void add(Phasors z, Pack<T> factor) {
    *this = {mul_add(z.re, factor, re), mul_add(z.im, factor, im)};
  }
  HWY_INLINE Phasors times_minus_i() const { return {im, -re}; }

  Pack<T> re;
  Pack<T> im;
};

// The inputs and outputs of one butterfly, for one pack of a run.
template <class T>
struct Butterfly {
  HWY_INLINE Phasors<T> in(int64_t j) const {
    return {Pack<T>::load(x + j * from_step, count),
            Pack<T>::load(x + j * from_step + plane, count)};
  }
  HWY_INLINE void out(int64_t k, Phasors<T> z) const {
    if (k * turn != 0) z = z * roots[k * turn];
    z.re.store(y + k * to_step, count);
    z.im.store(y + k * to_step + plane, count);
  }

  HWY_INLINE void of_two() const {
    out(0, in(0) + in(1));
    out(1, in(0) - in(1));
  }

  HWY_INLINE void of_four() const {
    const Phasors<T> evens = in(0) + in(2);
    const Phasors<T> odds = in(1) + in(3);
    const Phasors<T> across = in(0) - in(2);
    const Phasors<T> turned = (in(1) - in(3)).times_minus_i();
    out(0, evens + odds);
    out(1, across + turned);
    out(2, evens - odds);
    out(3, across - turned);
  }

  // Outputs k and radix - k share their sums over the cosines and the sines. `unit` is the position
  // of the first root of that order.
  HWY_INLINE void of_odd(int64_t radix, int64_t unit) const {
    for (int64_t k = 0; 2 * k < radix; ++k) {
      Phasors<T> cosines = in(0);
      Phasors<T> sines{0.0, 0.0};
      for (int64_t j = 1, at = k; 2 * j < radix; ++j, at += at + k < radix ? k : k - radix) {
        cosines.add(in(j) + in(radix - j), roots[at * unit].real());
        sines.add(in(j)-in(radix - j), -roots[at * unit].imag());
      }
      out(k, k == 0 ? cosines : cosines + sines.times_minus_i());
      if (k > 0) out(radix - k, cosines - sines.times_minus_i());
    }
  }

  const T* x;
  T* y;
  int64_t from_step;
  int64_t to_step;
  int64_t plane;
  int64_t count;
  const std::complex<T>* roots;
  int64_t turn;
};

template <class T>
void run_butterflies(FftPass<T> pass, Lines<T> lines) {
  const int64_t run = pass.done * lines.count;
  for (int64_t p = 0; p < pass.rest; ++p) {
    for (int64_t i = 0; i < run; i += Pack<T>::kLanes) {
      const Butterfly<T> butterfly{lines.data + p * run + i,
                                   lines.spare + p * pass.radix * run + i,
                                   pass.rest * run,
                                   run,
                                   lines.plane,
                                   run - i,
                                   pass.roots,
                                   p * pass.done};
      if (pass.radix == 4) {
        butterfly.of_four();
      } else if (pass.radix == 2) {
        butterfly.of_two();
      } else {
        butterfly.of_odd(pass.radix, pass.rest * pass.done);
      }
    }
  }
}

void float_pass(const FftPass<float>& pass, const Lines<float>& lines) {
  run_butterflies(pass, lines);
}
void double_pass(const FftPass<double>& pass, const Lines<double>& lines) {
  run_butterflies(pass, lines);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(float_pass);
HWY_EXPORT(double_pass);

void run_pass(const FftPass<float>& pass, const Lines<float>& lines) {
  HWY_DYNAMIC_DISPATCH(float_pass)(pass, lines);
}
void run_pass(const FftPass<double>& pass, const Lines<double>& lines) {
  HWY_DYNAMIC_DISPATCH(double_pass)(pass, lines);
}

}  // namespace twingrad::detail::cpu
#endif
