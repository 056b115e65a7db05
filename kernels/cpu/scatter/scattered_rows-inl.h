// Rows in unsorted groups, as a layout for the formulas of flat_softmax-inl.h and for sums.
#if defined(TWINGRAD_SCATTERED_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_SCATTERED_ROWS_INL_H
#undef TWINGRAD_SCATTERED_ROWS_INL_H
#else
#define TWINGRAD_SCATTERED_ROWS_INL_H
#endif

#include <cmath>
#include <limits>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/scatter/indexed_rows.h"
#include "twingrad/kernels/cpu/simd/flat_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// One batch of rows that fall into groups in any order. A line is one column of one group. Sums
/// are taken in the order of the rows, on one thread; if some group is `large`, in a higher
/// precision.
template <class T>
class ScatteredRows {
 public:
  using Element = T;

  ScatteredRows(std::int64_t batch, const Array& keys, const Array& bounds, std::int64_t width,
                bool large)
      : batch_(batch),
        rows_{keys.data<std::int64_t>(), keys.numel(), bounds.shape()[0], width},
        bounds_(bounds.data<std::int64_t>()),
        has_large_groups_(large) {}

  std::int64_t lines() const { return rows_.count * rows_.width; }
  T* elements(const Array& array) const {
    return array.data<T>() + batch_ * rows_.length * rows_.width;
  }
  T* entries(const Array& array) const { return array.data<T>() + batch_ * lines(); }

  void peaks(const T* x, T* table) const {
    std::fill_n(table, lines(), -std::numeric_limits<T>::infinity());
    loops_.raise(rows_, x, table);
  }

  void sum_elements(const T* x, T* table) const {
    if (has_whole_packs() && !has_large_groups_)
      return sum(table, [x](Chunk<T> c) HWY_ATTR { return c.load(x); });
    with_sums(table, [&](double* sums) { add(rows_, x, sums); });
  }

  template <class F, class... Tables>
  void sum(T* table, const F& f, Tables... tables) const {
    if (has_whole_packs() && !has_large_groups_) {
      std::fill_n(table, lines(), T(0));
      const auto add_term = [f, table](Chunk<T> c, std::int64_t entry, const T* /*table*/,
                                       Tables... from) HWY_ATTR {
        (Pack<T>::load(table + entry) + f(c, Pack<T>::load(from + entry)...)).store(table + entry);
      };
      return row_by_row(0, rows_.length, add_term, table, tables...);
    }
    with_sums(table, [&](double* sums) HWY_ATTR {
      FlatBuffer<T> terms;
      for (std::int64_t row = 0; row < rows_.length; row += block_rows()) {
        const IndexedRows block = block_at(row);
        for_each_chunk(row * block.width, (row + block.length) * block.width, f, terms.items,
                       spread(block, tables)...);
        add(block, terms.items, sums);
      }
    });
  }

  template <class F, class... Tables>
  void map(const F& f, Tables... tables) const {
    parallel_for(ceil_div(rows_.length, block_rows()), 4 * kFlatBlock<T>,
                 [&](std::int64_t begin, std::int64_t end) HWY_ATTR {
                   if (has_whole_packs()) {
                     const auto apply = [f](Chunk<T> c, std::int64_t entry, Tables... from)
                                            HWY_ATTR { f(c, Pack<T>::load(from + entry)...); };
                     return row_by_row(begin * block_rows(),
                                       std::min(end * block_rows(), rows_.length), apply,
                                       tables...);
                   }
                   for (std::int64_t row = begin * block_rows(); row < end * block_rows();
                        row += block_rows()) {
                     const IndexedRows block = block_at(row);
                     for_each_chunk<T>(row * block.width, (row + block.length) * block.width, f,
                                       nullptr, spread(block, tables)...);
                   }
                 });
  }

  void clear_empty(T* table) const {
    for (std::int64_t group = 0; group < rows_.count; ++group) {
      if (bounds_[2 * group] == bounds_[2 * group + 1])
        std::fill_n(table + group * rows_.width, rows_.width, T(0));
    }
  }

 private:
  bool has_whole_packs() const { return rows_.width % Pack<T>::kLanes == 0; }

  // Rows of whole packs find their entries in place. Calls `f(chunk, entry, tables...)`.
  template <class F, class... Tables>
  HWY_NOINLINE HWY_FLATTEN void row_by_row(std::int64_t begin, std::int64_t end, const F f,
                                           Tables... tables) const {
    const IndexedRows rows = rows_;
    for (std::int64_t row = begin, at = begin * rows.width; row < end; ++row) {
      const std::int64_t first = rows.index[row] * rows.width;
      const std::int64_t later = rows.index[std::min(row + kRowsAhead, end - 1)] * rows.width;
      for (std::int64_t c = 0; c < rows.width; c += Pack<T>::kLanes, at += Pack<T>::kLanes) {
        (__builtin_prefetch(tables + later + c), ...);
        f(Chunk<T>(at, at + Pack<T>::kLanes, kStreamAhead<T>), first + c, tables...);
      }
    }
  }

  std::int64_t block_rows() const { return kFlatBlock<T> / rows_.width; }
  IndexedRows block_at(std::int64_t row) const {
    const std::int64_t length = std::min(block_rows(), rows_.length - row);
    return {rows_.index + row, length, rows_.count, rows_.width, rows_.length - row - length};
  }

  FlatBuffer<T> spread(const IndexedRows& block, const T* table) const {
    FlatBuffer<T> buffer;
    loops_.take(block, table, buffer.items);
    return buffer;
  }

  // With no wider type, each sum is followed by the sum of its rounding errors.
  bool compensates() const { return sizeof(T) == sizeof(double) && has_large_groups_; }

  void add(const IndexedRows& block, const T* x, double* sums) const {
    if (!compensates()) return loops_.add(block, x, sums);
    for (std::int64_t i = 0; i < block.length; ++i) {
      double* pair = sums + 2 * block.index[i] * block.width;
      for (std::int64_t c = 0; c < block.width; ++c, ++x, pair += 2) {
        const double sum = pair[0] + *x;
        const double added = sum - pair[0];
        pair[1] += (pair[0] - (sum - added)) + (*x - added);
        pair[0] = sum;
      }
    }
  }

  template <class Fill>
  void with_sums(T* table, const Fill& fill) const {
    const std::int64_t count = lines() * (compensates() ? 2 : 1);
    const Scratch<double> memory(count);
    double* const sums = memory.data();
    std::fill_n(sums, count, 0.0);
    fill(sums);
    if (!compensates()) return void(std::copy_n(sums, count, table));
    for (std::int64_t i = 0; i < count; i += 2)
      *table++ = static_cast<T>(std::isfinite(sums[i + 1]) ? sums[i] + sums[i + 1] : sums[i]);
  }

  std::int64_t batch_;
  IndexedRows rows_;
  const std::int64_t* bounds_;
  bool has_large_groups_;
  IndexedRowLoops<T> loops_ = indexed_row_loops<T>(rows_.width);
};

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
