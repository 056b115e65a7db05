// The rows of a contiguous array, as a layout for the formulas of flat_softmax-inl.h.
#if defined(TWINGRAD_DENSE_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_DENSE_ROWS_INL_H
#undef TWINGRAD_DENSE_ROWS_INL_H
#else
#define TWINGRAD_DENSE_ROWS_INL_H
#endif

#include "twingrad/kernels/cpu/reduce/folds.h"
#include "twingrad/kernels/cpu/simd/flat_lines-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// One block of the rows along the last dim of a contiguous array.
template <class T>
class DenseRows {
 public:
  using Element = T;

  static std::int64_t rows_per_block(std::int64_t length) {
    return std::max<std::int64_t>(kFlatBlock<T> / std::max<std::int64_t>(length, 1), 1) *
           (is_short(length) ? 1 : 2);
  }

  DenseRows(std::int64_t first, std::int64_t rows, std::int64_t length)
      : first_(first), rows_(rows), length_(length) {}

  std::int64_t lines() const { return rows_; }
  std::int64_t length() const { return length_; }
  T* elements(const Array& array) const { return array.data<T>() + first_ * length_; }
  template <class U = T>
  U* entries(const Array& array) const {
    return array.data<U>() + first_;
  }

  void peaks(const T* x, T* table) const { fold(Fold::kMax, x, table); }

  template <class F, class... Tables>
  HWY_NOINLINE HWY_FLATTEN void sum(T* table, const F f, Tables... tables) const {
    if (is_short(length_)) {
      FlatBuffer<T> terms;
      for_each_chunk(0, rows_ * length_, f, terms.items, spread(tables)...);
      return fold(Fold::kSum, terms.items, table);
    }
    for (std::int64_t row = 0; row < rows_; ++row) {
      Total<T> total;
      along(
          row, [&](Chunk<T> c, auto... entries) HWY_ATTR { total.add(c.inside(f(c, entries...))); },
          Pack<T>(tables[row])...);
      table[row] = static_cast<T>(total.value());
    }
  }

  template <class F, class... Tables>
  HWY_NOINLINE HWY_FLATTEN void map(const F f, Tables... tables) const {
    if (is_short(length_))
      return for_each_chunk<T>(0, rows_ * length_, f, nullptr, spread(tables)...);
    for (std::int64_t row = 0; row < rows_; ++row) along(row, f, Pack<T>(tables[row])...);
  }

  void clear_empty(T* /*table*/) const {}

 private:
  // Such rows would leave too many lanes idle, and so are taken across their ends.
  static bool is_short(std::int64_t length) {
    return length > 0 && length < 3 * Pack<T>::kLanes && length % Pack<T>::kLanes != 0;
  }

  template <class F, class... Entries>
  HWY_INLINE void along(std::int64_t row, const F& f, Entries... entries) const {
    const std::int64_t end = (row + 1) * length_;
    std::int64_t at = row * length_;
    for (; at + Pack<T>::kLanes <= end; at += Pack<T>::kLanes)
      f(Chunk<T>(at, at + Pack<T>::kLanes), entries...);
    if (at < end) f(Chunk<T>(at, end), entries...);
  }

  void fold(Fold how, const T* x, T* table) const {
    FoldLoops<T> loops;
    simd_fold_loops(how, loops);
    loops.rows(x, rows_, length_, table);
  }

  // A row's last pack runs on into the next row, so the last packs go first. Unlike a
  // `Converter`, this has the target's full vectors.
  FlatBuffer<T> spread(const T* table) const {
    FlatBuffer<T> buffer;
    if (length_ == 1) {
      std::copy_n(table, rows_, buffer.items);
      return buffer;
    }
    const std::int64_t rows = rows_;
    const std::int64_t length = length_;
    for (std::int64_t c = (length - 1) / Pack<T>::kLanes * Pack<T>::kLanes; c >= 0;
         c -= Pack<T>::kLanes) {
      for (std::int64_t row = 0; row < rows; ++row)
        Pack<T>(hn::Set(Tag<T>(), table[row])).store(buffer.items + row * length + c);
    }
    return buffer;
  }

  std::int64_t first_;
  std::int64_t rows_;
  std::int64_t length_;
};

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
