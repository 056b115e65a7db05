// What lines are folded into; see lines.h.
#pragma once

#include "twingrad/kernels/cuda/lines/lines.h"
#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::gpu {

using math::is_finite;

template <class W>
struct Sum {
  TG_DEVICE static Sum of(W x) { return {x}; }
  TG_DEVICE Sum then(const Sum& later) const { return {value + later.value}; }
  /// For integers, which are never averaged.
  TG_DEVICE W over(double /*divisor*/) const { return value; }
  W value;
};

/// A tile's product may leave the range of W where no running product does, as after a zero.
template <class W>
struct Product {
  TG_DEVICE Product then(const Product& later) const { return {value * later.value}; }

  Scaled<W> value;
};

/// The map from h to `factor` h + `value`, or to `value` alone if it restarts. With `Absorbs`, a
/// zero factor or h gives 0 even against an infinity or a NaN.
template <class W, bool Absorbs>
struct Affine {
  TG_DEVICE static Affine of(W factor, W value, bool restarts) {
    return {Scaled<W>(factor), Scaled<W>(value), restarts || (Absorbs && factor == W(0))};
  }

  TG_DEVICE Affine then(const Affine& later) const {
    if (later.restarts) return later;
    const Scaled<W> carried = Absorbs ? chain_both(later.factor, value) : later.factor * value;
    return {factor * later.factor, carried + later.value, restarts};
  }

  Scaled<W> factor;
  Scaled<W> value;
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

/// A partial sum can overflow where the result would not. So the terms are also summed shrunk, and
/// that sum serves if the plain one is not finite.
template <class W>
struct GuardedSum {
  static constexpr double kRootOfShrink = 0x1p-32;

  TG_DEVICE static GuardedSum of(W x) { return {x, x * (kRootOfShrink * kRootOfShrink)}; }
  TG_DEVICE static GuardedSum of_square(W x) {
    return {x * x, (x * W(kRootOfShrink)) * (x * W(kRootOfShrink))};
  }

  TG_DEVICE GuardedSum then(const GuardedSum& later) const {
    return {plain + later.plain, shrunk + later.shrunk};
  }

  TG_DEVICE W over(double divisor) const {
    return is_finite(plain) ? plain / divisor : shrunk / divisor / (kRootOfShrink * kRootOfShrink);
  }

  W plain;
  W shrunk;
};

/// y, for each line, is the sum of x along it or, with `averages`, the mean of a group's rows.
template <class T>
void sum_lines(const Lines& lines, const T* x, T* y, bool averages = false) {
  using W = Wide<T>;
  using State = std::conditional_t<std::is_integral_v<T>, Sum<W>, GuardedSum<W>>;
  fold_lines(
      lines, State{}, [=] TG_DEVICE(Spot at) { return State::of(W(x[at.element])); },
      [=] TG_DEVICE(int64_t line, State total) {
        const Range range = lines.range_of(line / lines.columns % lines.groups);
        y[line] = T(
            total.over(averages && range.end > range.begin ? double(range.end - range.begin) : 1));
      });
}

}  // namespace twingrad::detail::gpu
