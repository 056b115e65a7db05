#include <hwy/cache_control.h>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/scatter/indexed_rows.h"
#include "twingrad/kernels/cpu/simd/lookahead.h"
#include "twingrad/kernels/cpu/simd/row_target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/scatter/indexed_rows_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

// Calls `Loop::run<Packs>`, where `Packs` is the count itself if that is at most `Most`, and
// otherwise 0. A loop of a few rounds costs more than its body.
template <class Loop, int Most, class... Arguments>
HWY_INLINE void with_packs(int64_t count, Arguments... arguments) {
  if constexpr (Most > 0) {
    if (count != Most) return with_packs<Loop, Most - 1>(count, arguments...);
  }
  Loop::template run<Most>(arguments...);
}

// Fetches the row that the index names a little later, unless the whole array fits in L1.
template <class T>
class RowsAhead {
 public:
  RowsAhead(const IndexedRows& rows, const T* array)
      : index_(rows.index),
        array_(array),
        width_(rows.width),
        end_(rows.count * rows.width <= kCached ? 0 : rows.length + rows.following - kRowsAhead) {}

  /// Of the first `width` columns.
  HWY_INLINE void fetch(int64_t i, int64_t width) const {
    if (i >= end_) return;
    const T* const row = array_ + index_[i + kRowsAhead] * width_;
    for (int64_t c = 0; c < std::min(width, 8 * kPerLine<T>); c += kPerLine<T>)
      __builtin_prefetch(row + c);
  }

 private:
  static constexpr int64_t kCached = (32 << 10) / sizeof(T);

  const int64_t* index_;
  const T* array_;
  int64_t width_;
  int64_t end_;
};

template <class T, bool Streams>
struct Take {
  using P = Pack<T>;

  // A row's last pack runs on into the next row, which is cheaper than a partial load and store.
  template <int Packs>
  static HWY_NOINLINE void run(const IndexedRows rows, const T* x, T* y) {
    const int64_t last = ((Packs > 0 ? Packs : ceil_div(rows.width, P::kLanes)) - 1) * P::kLanes;
    const T* const x_end = x + rows.count * rows.width;
    const T* const y_end = y + rows.length * rows.width;
    const RowsAhead<T> ahead(rows, x);
    const bool is_large = rows.result_elements > kCachedBytes / int64_t{sizeof(T)};
    for (int64_t i = 0; i < rows.length; ++i, y += rows.width) {
      ahead.fetch(i, last + 1);
      if (HWY_UNLIKELY(rows.index[i] == rows.count)) {
        std::fill_n(y, rows.width, T(0));
        continue;
      }
      const T* const row = x + rows.index[i] * rows.width;
      if constexpr (Streams) {
        for (int64_t c = 0; c <= last; c += P::kLanes)
          hn::Stream(P::load(row + c).v, typename P::Tag(), y + c);
      } else {
        for (int64_t c = 0; is_large && c <= last; c += kPerLine<T>)
          fetch_later(y + c, kStreamAhead<T>);
        for (int64_t c = 0; c < last; c += P::kLanes) P::load(row + c).store(y + c);
        P::load(row + last, x_end - row - last).store(y + last, y_end - y - last);
      }
    }
    if constexpr (Streams) hwy::FlushStream();
  }
};

// Going past the caches saves reading each line before it is written. But on Skylake's server
// cores, ordinary stores that were fetched ahead are faster still.
inline bool streams_fast() {
#if HWY_ARCH_X86
  return !__builtin_cpu_is("skylake-avx512") && !__builtin_cpu_is("cascadelake") &&
         !__builtin_cpu_is("cooperlake");
#else
  return true;
#endif
}

template <class T>
bool streams(const IndexedRows& rows, const T* y) {
  constexpr int64_t kLeastElements = (24 << 20) / sizeof(T);
  return rows.result_elements >= kLeastElements && streams_fast() &&
         rows.width % Pack<T>::kLanes == 0 &&
         reinterpret_cast<std::uintptr_t>(y) % (Pack<T>::kLanes * sizeof(T)) == 0;
}

template <class T>
void take(const IndexedRows& given, const T* x, T* y) {
  const IndexedRows rows = given;
  if (rows.width == 1) {
    for (int64_t i = 0; i < rows.length; ++i)
      y[i] = rows.index[i] < rows.count ? x[rows.index[i]] : 0;
  } else if (rows.width > 0) {
    const int64_t packs = ceil_div(rows.width, Pack<T>::kLanes);
    if (streams(rows, y)) return with_packs<Take<T, true>, 4>(packs, rows, x, y);
    with_packs<Take<T, false>, 4>(packs, rows, x, y);
  }
}

// Joins each row of x to the row of a table that its index names.
template <class Join, class T, class Total>
struct Put {
  using P = Pack<Total>;

  template <int Packs>
  static HWY_NOINLINE void run(const IndexedRows rows, const T* x, Total* table) {
    const int64_t whole = (Packs > 0 ? Packs : rows.width / P::kLanes) * P::kLanes;
    const RowsAhead<Total> ahead(rows, table);
    for (int64_t i = 0; i < rows.length; ++i, x += rows.width) {
      ahead.fetch(i, std::max<int64_t>(whole, 1));
      fetch_later(x, kStreamAhead<T>);
      if (HWY_UNLIKELY(rows.index[i] == rows.count)) continue;
      Total* const row = table + rows.index[i] * rows.width;
      for (int64_t c = 0; c < whole; c += P::kLanes)
        Join::of(P::load(row + c), widened(x + c)).store(row + c);
      if (whole == rows.width) continue;
      for (int64_t c = whole; c < whole + P::kLanes - 1; ++c) {
        if (c == rows.width) break;
        row[c] = Join::of(row[c], static_cast<Total>(x[c]));
      }
    }
  }

  static void on_one_column(const IndexedRows rows, const T* x, Total* table) {
    for (int64_t i = 0; i < rows.length; ++i) {
      const int64_t at = rows.index[i];
      if (HWY_LIKELY(at != rows.count)) table[at] = Join::of(table[at], static_cast<Total>(x[i]));
    }
  }

  static HWY_INLINE P widened(const T* x) {
    if constexpr (std::is_same_v<T, Total>) {
      return P::load(x);
    } else {
      return hn::PromoteTo(typename P::Tag(), hn::LoadU(hn::Rebind<T, typename P::Tag>(), x));
    }
  }

  template <int MostPacks>
  static void on_any_width(const IndexedRows& rows, const T* x, Total* table) {
    if (rows.width == 1) return on_one_column(rows, x, table);
    with_packs<Put, MostPacks>(rows.width / P::kLanes, rows, x, table);
  }
};

struct Sum {
  template <class V>
  static HWY_INLINE V of(V total, V term) {
    return total + term;
  }
};

// Where the index is sorted, a few rows in turn have one target, and are first added in registers.
template <class T>
void add_by_runs(const IndexedRows& rows, const T* x, double* sums) {
  using P = Pack<T>;
  using Single = Put<Sum, T, double>;
  constexpr int64_t kLongestRun = 16;
  constexpr int kPacks = 4;
  int64_t repeats = 0;
  for (int64_t i = 1; i < std::min(rows.length, kLongestRun); ++i)
    repeats += rows.index[i] == rows.index[i - 1] ? 1 : 0;
  if (rows.width < P::kLanes || 2 * repeats < kLongestRun)
    return Single::template on_any_width<8>(rows, x, sums);
  for (int64_t first = 0, end = 0; first < rows.length; first = end) {
    while (end < std::min(rows.length, first + kLongestRun) && rows.index[end] == rows.index[first])
      ++end;
    if (rows.index[first] == rows.count) continue;
    double* const target = sums + rows.index[first] * rows.width;
    int64_t c = 0;
    const auto add_columns = [&]<int Packs>() __attribute__((always_inline)) {
      for (; c + Packs * P::kLanes <= rows.width; c += Packs * P::kLanes) {
        P run[Packs];
        for (int64_t i = first; i < end; ++i) {
          for (int p = 0; p < Packs; ++p)
            run[p] = run[p] + P::load(x + i * rows.width + c + p * P::kLanes);
        }
        HWY_ALIGN T stored[Packs * P::kLanes];
        for (int p = 0; p < Packs; ++p) run[p].store(stored + p * P::kLanes);
        for (int64_t k = 0; k < Packs * P::kLanes; k += Pack<double>::kLanes)
          (Pack<double>::load(target + c + k) + Single::widened(stored + k)).store(target + c + k);
      }
    };
    add_columns.template operator()<kPacks>();
    add_columns.template operator()<1>();
    for (; c < rows.width; ++c) {
      for (int64_t i = first; i < end; ++i) target[c] += x[i * rows.width + c];
    }
  }
}

struct Peak {
  template <class V>
  static HWY_INLINE V of(V peak, V value) {
    if constexpr (kIsPack<V>) {
      return where(value > peak, value, peak);
    } else {
      return std::max(peak, value);
    }
  }
};

template <class T>
IndexedRowLoops<T> row_loops() {
  return {take<T>, Put<Sum, T, double>::template on_any_width<8>,
          Put<Peak, T, T>::template on_any_width<2>, add_by_runs<T>};
}

IndexedRowLoops<float> float_row_loops() { return row_loops<float>(); }
IndexedRowLoops<double> double_row_loops() { return row_loops<double>(); }

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(float_row_loops);
HWY_EXPORT(double_row_loops);

template <class T>
IndexedRowLoops<T> for_width(std::int64_t width, IndexedRowLoops<T> (*best)(),
                             decltype(best) avx2) {
  return avx2 != nullptr && prefers_avx2(width * static_cast<std::int64_t>(sizeof(T))) ? avx2()
                                                                                       : best();
}

template <>
IndexedRowLoops<float> indexed_row_loops(std::int64_t width) {
  return for_width(width, HWY_DYNAMIC_DISPATCH(float_row_loops), HWY_CHOOSE_AVX2(float_row_loops));
}
template <>
IndexedRowLoops<double> indexed_row_loops(std::int64_t width) {
  return for_width(width, HWY_DYNAMIC_DISPATCH(double_row_loops),
                   HWY_CHOOSE_AVX2(double_row_loops));
}

}  // namespace twingrad::detail::cpu
#endif
