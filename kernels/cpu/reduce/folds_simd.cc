#include <limits>

#include "twingrad/kernels/cpu/reduce/folds.h"
#include "twingrad/kernels/math/formula.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/reduce/folds_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/short_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

#include "twingrad/kernels/math/binary.inc"

template <class T, class F, Fold Kind>
struct SimdFold {
  using P = Pack<T>;
  static constexpr std::int64_t kLanes = P::kLanes;

  static HWY_INLINE P identity() {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    if constexpr (Kind == Fold::kSum) return 0;
    return Kind == Fold::kMax ? -kInfinity : kInfinity;
  }

  // Folds `count` packs that are `stride` apart, of `width` elements each. Four accumulators hide
  // the latency.
  static HWY_INLINE P packs(const T* x, std::int64_t count, std::int64_t stride,
                            std::int64_t width) {
    P totals[4] = {identity(), identity(), identity(), identity()};
    std::int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
      for (int k = 0; k < 4; ++k) {
        totals[k] = F::value(totals[k], P::load(x + (i + k) * stride, width));
      }
    }
    for (; i < count; ++i) totals[0] = F::value(totals[0], P::load(x + i * stride, width));
    return F::value(F::value(totals[0], totals[1]), F::value(totals[2], totals[3]));
  }

  static HWY_INLINE T across_lanes(P total) {
    if constexpr (Kind == Fold::kSum) return total.sum_of_lanes();
    if (HWY_LIKELY(hn::AllFalse(typename P::Tag(), isnan(total)))) {
      return Kind == Fold::kMax ? total.max_of_lanes() : -(-total).max_of_lanes();
    }
    T lanes[kLanes];
    for (std::int64_t half = kLanes / 2; half > 0; half /= 2) {
      total.store(lanes);
      total = F::value(total, P::load(lanes + half, half));
    }
    return total.first_lane();
  }

  static HWY_INLINE P across(const P* columns, int length) {
    P total = identity();
    for (int k = 0; k < length; ++k) total = F::value(total, columns[k]);
    return total;
  }

  static void rows(const T* x, std::int64_t rows, std::int64_t length, T* out) {
    if (length > 0 && length <= kLongestShortRow)
      return fold_short_rows(x, rows, length, out, SimdFold());
    const std::int64_t left = length % kLanes;
    const std::int64_t whole = length - left;
    const auto inside = hn::FirstN(typename P::Tag(), left);
    const T* const end = x + rows * length;
    for (std::int64_t row = 0; row < rows; ++row, x += length) {
      // Reading on into the next row is cheaper than a partial load.
      P total =
          left > 0 ? where(inside, P::load(x + whole, end - x - whole), identity()) : identity();
      if (whole >= 4 * kLanes) {
        total = F::value(total, packs(x, whole / kLanes, kLanes, kLanes));
      } else {
        for (std::int64_t c = 0; c < whole; c += kLanes) total = F::value(total, P::load(x + c));
      }
      out[row] = across_lanes(total);
    }
  }

  static void columns(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns,
                      T* out) {
    std::int64_t c = 0;
    for (; c + kLanes <= columns; c += kLanes) packs(x + c, rows, stride, kLanes).store(out + c);
    if (c < columns) packs(x + c, rows, stride, columns - c).store(out + c, columns - c);
  }

  static FoldLoops<T> loops() { return {rows, columns, 4 * kLanes}; }
};

template <class T>
FoldLoops<T> fold_loops(Fold fold) {
  switch (fold) {
    case Fold::kSum:
      return SimdFold<T, Add, Fold::kSum>::loops();
    case Fold::kMax:
      return SimdFold<T, Maximum, Fold::kMax>::loops();
    case Fold::kMin:
      return SimdFold<T, Minimum, Fold::kMin>::loops();
  }
  fail(ErrorCode::kInternal, "there is no fold ", static_cast<int>(fold));
}

FoldLoops<float> float_loops(Fold fold) { return fold_loops<float>(fold); }
FoldLoops<double> double_loops(Fold fold) { return fold_loops<double>(fold); }

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(float_loops);
HWY_EXPORT(double_loops);

void simd_fold_loops(Fold fold, FoldLoops<float>& loops) {
  loops = HWY_DYNAMIC_DISPATCH(float_loops)(fold);
}
void simd_fold_loops(Fold fold, FoldLoops<double>& loops) {
  loops = HWY_DYNAMIC_DISPATCH(double_loops)(fold);
}

}  // namespace twingrad::detail::cpu
#endif
