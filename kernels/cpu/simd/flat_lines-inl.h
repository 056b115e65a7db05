// Layouts for kernels that fold lines of elements and then use the results on the same lines. They
// go through the elements in the order of memory, one pass after another, and keep whatever belongs
// to a whole line in a table with an entry for each. The layouts are `DenseRows` and
// `ScatteredRows`, and each gives:
//
//   lines()                    how many entries a table has
//   elements(a), entries(a)    its part of an array with an item for each element, or each line
//   peaks(x, table)            the largest of each line. A NaN may or may not count
//   sum(table, f, tables...)   the sum of f(chunk, entries...) over each line
//   map(f, tables...)          calls f(chunk, entries...) for all the elements
//   clear_empty(table)         zeroes the entries of the lines without elements
#if defined(TWINGRAD_FLAT_LINES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_FLAT_LINES_INL_H
#undef TWINGRAD_FLAT_LINES_INL_H
#else
#define TWINGRAD_FLAT_LINES_INL_H
#endif

#include "twingrad/kernels/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// The elements that are taken at once, so that a few buffers of them stay in L1.
template <class T>
inline constexpr std::int64_t kFlatBlock = 4096 / sizeof(T);

/// An item for each element of a block, and room for a pack to run past its end.
template <class T>
struct FlatBuffer {
  HWY_ALIGN T items[kFlatBlock<T> + Pack<T>::kLanes];
};

/// Calls `f(chunk, entries...)` on elements `first` to `end - 1`, given their lines' entries. If it
/// has a result, that goes to `terms`.
template <class T, class F, class... Buffers>
HWY_INLINE void for_each_chunk(std::int64_t first, std::int64_t end, const F& given, T* terms,
                               const Buffers&... entries) {
  const F f = given;  // A copy, which no store can alias.
  for (Chunk<T> c(first, end); c; ++c) {
    const std::int64_t at = c.position() - first;
    if constexpr (std::is_void_v<decltype(f(c, Pack<T>::load(entries.items)...))>) {
      f(c, Pack<T>::load(entries.items + at, end - c.position())...);
    } else {
      f(c, Pack<T>::load(entries.items + at, end - c.position())...).store(terms + at);
    }
  }
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
