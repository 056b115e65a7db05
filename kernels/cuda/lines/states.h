// What lines are folded into; see line.h.
#pragma once

#include "twingrad/kernels/cuda/lines/line.h"
#include "twingrad/kernels/math/scaled.h"

namespace twingrad::detail::gpu {

using math::is_finite;
using math::isnan;

#include "twingrad/kernels/cuda/lines/folds.inc"

/// For a sum of elements of type T. Narrower numbers cannot overflow in `Wide<T>`.
template <class T>
using Total = std::conditional_t<std::is_same_v<T, Wide<T>> && !std::is_integral_v<T>,
                                 GuardedSum<Wide<T>>, Sum<Wide<T>>>;

/// A partial product may leave the range of W where no running product does, as after a zero.
template <class W>
struct Product {
  TG_DEVICE Product then(const Product& later) const { return {value * later.value}; }

  Scaled<W> value;
};

/// How far the factors of a linear recurrence enlarge its terms, in base-2 logarithms.
struct Growth {
  TG_DEVICE static Growth of(double modulus, double logb_of_term) {
    return {isnan(modulus) ? HUGE_VAL : ::log2(modulus), 0, logb_of_term};
  }

  TG_DEVICE Growth then(const Growth& later) const {
    return {factor + later.factor, ::fmax(gain + later.factor, later.gain),
            ::fmax(largest + later.factor, later.largest)};
  }

  /// The product of all the factors.
  double factor;
  /// The most that a term is multiplied by.
  double gain;
  /// The largest term, once it is multiplied.
  double largest;
};

/// The map from h to `factor` h + `value`, or to `value` alone if it restarts. With `Absorbs`, a
/// zero factor or h gives 0 even against an infinity or a NaN.
template <class W, bool Absorbs>
struct Affine {
  TG_DEVICE static Affine of(W factor, W value, bool restarts) {
    const Scaled<W> term(value);
    Growth growth{};  // Integers do not round.
    if constexpr (kIsComplex<W>) {
      growth = Growth::of(::hypot(factor.real(), factor.imag()), term.logb());
    } else if constexpr (!std::is_integral_v<W>) {
      growth = Growth::of(::fabs(factor), term.logb());
    }
    return {Scaled<W>(factor), term, growth, restarts || (Absorbs && factor == W(0))};
  }

  TG_DEVICE Affine then(const Affine& later) const {
    if (later.restarts) return later;
    const Scaled<W> carried = Absorbs ? chain_both(later.factor, value) : later.factor * value;
    return {factor * later.factor, carried + later.value, growth.then(later.growth), restarts};
  }

  /// One step at a time, terms cancel before later factors enlarge them. Composed maps enlarge them
  /// first: h = 2 h - 1 from h = 1 becomes 2ⁿ - (2ⁿ - 1), and an infinite factor gives inf - inf.
  TG_DEVICE bool depends_on_order() const {
    constexpr double kSpareBits = 8;
    return growth.gain > kSpareBits &&
           !(growth.largest < HUGE_VAL && growth.largest <= value.logb() + kSpareBits);
  }

  Scaled<W> factor;
  Scaled<W> value;
  Growth growth;
  bool restarts;
};

/// y, for each line, is the sum of x or of its squares along it or, with `averages`, their mean.
/// An empty group has the mean 0, and an empty dim NaN.
template <bool Squares = false, class T>
void sum_lines(const Lines& lines, const T* x, T* y, bool averages = false) {
  using State = Total<T>;
  const bool is_dense = lines.bounds == nullptr;
  fold_lines(
      lines, State{},
      [=] TG_DEVICE(Spot at) {
        const auto term = Wide<T>(x[at.element]);
        return Squares ? State::of_square(term) : State::of(term);
      },
      [=] TG_DEVICE(int64_t line, int64_t length, State total) {
        y[line] = T(total.over(averages && (length > 0 || is_dense) ? double(length) : 1));
      });
}

}  // namespace twingrad::detail::gpu
