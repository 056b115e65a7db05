#include <hwy/cache_control.h>

#include "twingrad/kernels/cpu/indexed_rows.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/indexed_rows_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

// The row that the index names a little later, which may lie anywhere.
template <class T>
HWY_INLINE void prefetch_ahead(const IndexedRows& rows, int64_t i, const T* array) {
  constexpr int64_t kRowsAhead = 16;
  constexpr int64_t kPerLine = 64 / sizeof(T);
  const T* const row = array + rows.index[std::min(i + kRowsAhead, rows.length - 1)] * rows.width;
  for (int64_t c = 0; c < std::min(rows.width, 8 * kPerLine); c += kPerLine)
    __builtin_prefetch(row + c);
}

// A result that no cache could hold goes past them, which saves reading its lines first.
template <class T>
bool streams(const IndexedRows& rows, const T* y) {
  constexpr int64_t kLeastBytes = 24 << 20;
  constexpr int64_t kItem = sizeof(T);
  return rows.length * rows.width * kItem >= kLeastBytes && rows.width % Pack<T>::kLanes == 0 &&
         reinterpret_cast<std::uintptr_t>(y) % (Pack<T>::kLanes * kItem) == 0;
}

template <class T>
void take(const IndexedRows& given, const T* x, T* y) {
  using P = Pack<T>;
  const IndexedRows rows = given;
  if (rows.width == 1) {
    for (int64_t i = 0; i < rows.length; ++i)
      y[i] = rows.index[i] < rows.count ? x[rows.index[i]] : 0;
    return;
  }
  const bool past_the_cache = streams(rows, y);
  for (int64_t i = 0; i < rows.length; ++i, y += rows.width) {
    prefetch_ahead(rows, i, x);
    const bool is_row = rows.index[i] < rows.count;
    const T* const row = x + rows.index[i] * rows.width;
    int64_t c = 0;
    for (; c + P::kLanes <= rows.width; c += P::kLanes) {
      const P part = is_row ? P::load(row + c) : P();
      past_the_cache ? hn::Stream(part.v, typename P::Tag(), y + c) : part.store(y + c);
    }
    if (c < rows.width)
      (is_row ? P::load(row + c, rows.width - c) : P()).store(y + c, rows.width - c);
  }
  if (past_the_cache) hwy::FlushStream();
}

template <class T>
void add(const IndexedRows& given, const T* x, double* sums) {
  using P = Pack<double>;
  const IndexedRows rows = given;
  for (int64_t i = 0; i < rows.length; ++i, x += rows.width) {
    prefetch_ahead(rows, i, sums);
    if (rows.index[i] == rows.count) continue;
    double* const sum = sums + rows.index[i] * rows.width;
    int64_t c = 0;
    for (; c + P::kLanes <= rows.width; c += P::kLanes) {
      if constexpr (std::is_same_v<T, double>) {
        (P::load(sum + c) + P::load(x + c)).store(sum + c);
      } else {
        const P terms = hn::PromoteTo(P::Tag(), hn::LoadU(hn::Rebind<T, P::Tag>(), x + c));
        (P::load(sum + c) + terms).store(sum + c);
      }
    }
    for (; c < rows.width; ++c) sum[c] += x[c];
  }
}

IndexedRowLoops<float> float_row_loops() { return {take<float>, add<float>}; }
IndexedRowLoops<double> double_row_loops() { return {take<double>, add<double>}; }

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(float_row_loops);
HWY_EXPORT(double_row_loops);

template <>
IndexedRowLoops<float> indexed_row_loops() {
  return HWY_DYNAMIC_DISPATCH(float_row_loops)();
}
template <>
IndexedRowLoops<double> indexed_row_loops() {
  return HWY_DYNAMIC_DISPATCH(double_row_loops)();
}

}  // namespace twingrad::detail::cpu
#endif
