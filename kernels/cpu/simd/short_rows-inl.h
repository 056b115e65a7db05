// One number from each of many dense rows that would fill only a few lanes. Each lane takes a row.
#if defined(TWINGRAD_SHORT_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_SHORT_ROWS_INL_H
#undef TWINGRAD_SHORT_ROWS_INL_H
#else
#define TWINGRAD_SHORT_ROWS_INL_H
#endif

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

inline constexpr int kLongestShortRow = 4;

template <int Length, class T, class F>
HWY_INLINE Pack<T> fold_a_row_in_each_lane(const T* x, const F& f) {
  const typename Pack<T>::Tag tag;
  Pack<T> columns[kLongestShortRow];
  auto& [a, b, c, d] = columns;
  if constexpr (Length == 1) a = Pack<T>::load(x);
  if constexpr (Length == 2) hn::LoadInterleaved2(tag, x, a.v, b.v);
  if constexpr (Length == 3) hn::LoadInterleaved3(tag, x, a.v, b.v, c.v);
  if constexpr (Length == 4) hn::LoadInterleaved4(tag, x, a.v, b.v, c.v, d.v);
  return f.across(columns, Length);
}

/// `f.across(columns, length)` gives the results of a pack of rows.
template <class T, class F, int Length = kLongestShortRow>
void fold_short_rows(const T* x, std::int64_t rows, std::int64_t length, T* out, const F f) {
  if constexpr (Length > 1) {
    if (length < Length) return fold_short_rows<T, F, Length - 1>(x, rows, length, out, f);
  }
  std::int64_t row = 0;
  for (; row + Pack<T>::kLanes <= rows; row += Pack<T>::kLanes)
    fold_a_row_in_each_lane<Length>(x + row * Length, f).store(out + row);
  if (row == rows) return;
  T padded[Pack<T>::kLanes * Length] = {};
  std::copy(x + row * Length, x + rows * Length, padded);
  fold_a_row_in_each_lane<Length>(padded, f).store(out + row, rows - row);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
