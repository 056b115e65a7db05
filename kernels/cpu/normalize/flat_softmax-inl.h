// softmax and its relatives on the layouts of flat_lines-inl.h.
#if defined(TWINGRAD_FLAT_SOFTMAX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_FLAT_SOFTMAX_INL_H
#undef TWINGRAD_FLAT_SOFTMAX_INL_H
#else
#define TWINGRAD_FLAT_SOFTMAX_INL_H
#endif

#include <limits>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/simd/flat_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// What is taken off before exp: the largest number, or 0 if that is not finite. With `Limit`, the
/// terms are those that a line tends to as its peak goes to +inf: 1 there, and 0 elsewhere.
template <bool Limit = false, class T>
HWY_INLINE Pack<T> shift_for(Pack<T> peak) {
  constexpr double kUnbounded = std::numeric_limits<double>::infinity();
  return where(Limit ? peak > -kUnbounded : abs(peak) < kUnbounded, peak, 0);
}

template <bool Limit, class T>
HWY_INLINE Pack<T> shifted(Pack<T> x, Pack<T> shift) {
  return Limit ? where(x == shift, 0, x - shift) : x - shift;
}

/// The sum of exp(x - shift), unless an infinite peak makes the whole line NaN.
template <class T>
HWY_INLINE Pack<T> divisor_for(Pack<T> peak, Pack<T> total) {
  return total + (peak - peak);
}

template <class Lines, bool Limit = false, class T = typename Lines::Element>
class FlatExponentials {
 public:
  /// The terms are kept in `terms`, unless that is null.
  FlatExponentials(const Lines& lines, const T* x, T* terms)
      : lines_(lines), peaks_(lines.lines()), shifts_(lines.lines()), totals_(lines.lines()) {
    lines.peaks(x, peaks_.data());
    for (Chunk<T> c(lines.lines()); c; ++c)
      c.store(shift_for<Limit>(c.load(peaks_.data())), shifts());
    const auto term = [=](Chunk<T> c, Pack<T> shift) HWY_ATTR {
      const Pack<T> value = exp(shifted<Limit>(c.load(x), shift));
      if (terms != nullptr) c.store(value, terms);
      return value;
    };
    lines.sum(totals_.data(), term, shifts());
  }

  T* shifts() const { return shifts_.data(); }

  /// Turns the totals into the table of `f(chunk, peak, total)`.
  template <class F>
  T* table_of(const F& f) const {
    for (Chunk<T> c(lines_.lines()); c; ++c)
      c.store(f(c, c.load(peaks_.data()), c.load(totals_.data(), 1)), totals_.data());
    return totals_.data();
  }

  T* log_divisors() const {
    return table_of([](Chunk<T> /*c*/, Pack<T> peak, Pack<T> total)
                        HWY_ATTR { return log(divisor_for(peak, total)); });
  }

  /// Multiplies the terms by such a table. With `Limit`, its entries are cotangents.
  template <class F>
  void scale(T* terms, const F& f) const {
    lines_.map(
        [=](Chunk<T> c, Pack<T> factor) HWY_ATTR {
          c.store(Limit ? chain_mul(factor, c.load(terms)) : c.load(terms) * factor, terms);
        },
        table_of(f));
  }

 private:
  const Lines& lines_;
  Scratch<T> peaks_;
  Scratch<T> shifts_;
  Scratch<T> totals_;
};

struct FlatSoftmax {
  template <class Lines, class T = typename Lines::Element>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    T* const y = lines.elements(out[0]);
    FlatExponentials<Lines>(lines, lines.elements(in[0]), y)
        .scale(y, [](Chunk<T> /*c*/, Pack<T> peak, Pack<T> total)
                      HWY_ATTR { return 1 / divisor_for(peak, total); });
  }
};

struct FlatLogSoftmax {
  template <class Lines, class T = typename Lines::Element>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const x = lines.elements(in[0]);
    T* const y = lines.elements(out[0]);
    const FlatExponentials<Lines> e(lines, x, nullptr);
    lines.map([=](Chunk<T> c, Pack<T> shift, Pack<T> log_total)
                  HWY_ATTR { c.store(c.load(x) - shift - log_total, y); },
              e.shifts(), e.log_divisors());
  }
};

struct FlatLogSumExp {
  template <class Lines, class T = typename Lines::Element>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const FlatExponentials<Lines> e(lines, lines.elements(in[0]), nullptr);
    const T* const results = e.table_of([](Chunk<T> /*c*/, Pack<T> peak, Pack<T> total)
                                            HWY_ATTR { return shift_for(peak) + log(total); });
    std::copy_n(results, lines.lines(), lines.entries(out[0]));
    lines.clear_empty(lines.entries(out[0]));
  }
};

/// (g, x): g softmax(x), or 0 for a line of only -inf.
struct FlatLogSumExpGrad {
  template <class Lines, class T = typename Lines::Element>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = lines.entries(in[0]);
    T* const dx = lines.elements(out[0]);
    FlatExponentials<Lines, true>(lines, lines.elements(in[1]), dx)
        .scale(dx, [=](Chunk<T> c, Pack<T> /*peak*/, Pack<T> total) HWY_ATTR {
          return where(total == Pack<T>(), 0, chain_div(c.load(g), total));
        });
  }
};

/// The gradient of softmax is y (g - sum(g y)), and that of log_softmax g - exp(y) sum(g). These
/// are a term of the sum, and the result.
template <bool IsLog, class V>
HWY_INLINE V normalized_term(const V& g, const V& y) {
  return IsLog ? g : chain_mul(g, y);
}
template <bool IsLog, class V>
HWY_INLINE V normalized_grad(const V& g, const V& y, const V& total) {
  return IsLog ? g - chain_mul(total, exp(y)) : chain_mul(g - total, y);
}

/// (g, y)
template <bool IsLog>
struct FlatNormalizedGrad {
  template <class Lines, class T = typename Lines::Element>
  static void run(const Lines& lines, Arrays in, Arrays out) {
    const T* const g = lines.elements(in[0]);
    const T* const y = lines.elements(in[1]);
    T* const dx = lines.elements(out[0]);
    const Scratch<T> totals(lines.lines());
    lines.sum(totals.data(),
              [=](Chunk<T> c) HWY_ATTR { return normalized_term<IsLog>(c.load(g), c.load(y)); });
    lines.map([=](Chunk<T> c, Pack<T> total)
                  HWY_ATTR { c.store(normalized_grad<IsLog>(c.load(g), c.load(y), total), dx); },
              totals.data());
  }
};

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
