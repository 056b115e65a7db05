// What lines are folded into; see lines.h.
#pragma once

#include "twingrad/kernels/cuda/lines/lines.h"

namespace twingrad::detail::gpu {

using math::is_finite;

template <class W>
struct Sum {
  TG_DEVICE Sum then(const Sum& later) const { return {value + later.value}; }
  W value;
};

/// A product as fraction × 2^exponent. A tile's product may leave the range of W where no running
/// product does, as after a zero.
template <class W>
struct Product {
  static constexpr bool kIsScaled = !std::is_integral_v<W>;

  TG_DEVICE static W scaled(W x, int64_t exponent) {
    constexpr int64_t kBeyondAnyRange = 1 << 12;
    const int power = static_cast<int>(exponent > kBeyondAnyRange    ? kBeyondAnyRange
                                       : exponent < -kBeyondAnyRange ? -kBeyondAnyRange
                                                                     : exponent);
    if constexpr (kIsComplex<W>) {
      return {::ldexp(x.real(), power), ::ldexp(x.imag(), power)};
    } else if constexpr (kIsScaled) {
      return ::ldexp(x, power);
    } else {
      return x;
    }
  }

  TG_DEVICE static Product of(W x, int64_t exponent = 0) {
    int own = 0;
    if constexpr (kIsComplex<W>) {
      if (is_finite(x)) ::frexp(::fmax(::fabs(x.real()), ::fabs(x.imag())), &own);
    } else if constexpr (kIsScaled) {
      if (is_finite(x)) ::frexp(x, &own);
    }
    return {scaled(x, -own), exponent + own};
  }

  TG_DEVICE Product then(const Product& later) const {
    return of(fraction * later.fraction, exponent + later.exponent);
  }
  TG_DEVICE W value() const { return scaled(fraction, exponent); }

  W fraction;
  int64_t exponent;
};

/// The map from h to `factor` h + `value`, or to `value` alone if it restarts.
template <class W>
struct Affine {
  TG_DEVICE Affine then(const Affine& later) const {
    if (later.restarts) return later;
    return {factor.then(later.factor),
            Product<W>::scaled(later.factor.fraction * value, later.factor.exponent) + later.value,
            restarts};
  }

  Product<W> factor;
  W value;
  bool restarts;
};

/// The first NaN, or else the first of the extremes.
template <class T, bool Largest>
struct Extreme {
  TG_DEVICE Extreme then(const Extreme& later) const {
    const bool is_further = Largest ? later.value > value : later.value < value;
    return is_further || (math::isnan(later.value) && !math::isnan(value)) ? later : *this;
  }

  T value;
  int64_t row;
};

/// y, for each line, is the sum of x along it.
template <class T>
void sum_lines(const Lines& lines, const T* x, T* y) {
  using State = Sum<Wide<T>>;
  fold_lines(
      lines, State{}, [=] TG_DEVICE(Spot at) { return State{Wide<T>(x[at.element])}; },
      [=] TG_DEVICE(int64_t line, State total) { y[line] = T(total.value); });
}

}  // namespace twingrad::detail::gpu
