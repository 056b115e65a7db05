// The ways in which a kernel over groups sees the rows of one group: at one strip of columns, at
// several, or with the rows of a single column in the lanes.
#if defined(TWINGRAD_GROUP_ROWS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_GROUP_ROWS_INL_H
#undef TWINGRAD_GROUP_ROWS_INL_H
#else
#define TWINGRAD_GROUP_ROWS_INL_H
#endif

#include "twingrad/kernels/cpu/scatter/group_tasks.h"
#include "twingrad/kernels/cpu/simd/lookahead.h"
#include "twingrad/kernels/cpu/simd/packs-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

/// A pack of floats, and a single number of any other type.
template <class T>
using Strip = std::conditional_t<std::is_floating_point_v<T>, Pack<T>, T>;

template <class T>
constexpr std::int64_t strip_width() {
  if constexpr (std::is_floating_point_v<T>) {
    return Pack<T>::kLanes;
  } else {
    return 1;
  }
}

template <class T>
HWY_INLINE Strip<T> load_strip(const T* from, std::int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
#if HWY_MAX_BYTES >= 64 && !HWY_MEM_OPS_MIGHT_FAULT
    // A masked access reaches for every cache line under the whole vector, which for a narrow row
    // in a random place means a miss that no prefetch covered.
    if (2 * count <= Pack<T>::kLanes) {
      const hn::Half<typename Pack<T>::Tag> half;
      return hn::ZeroExtendVector(typename Pack<T>::Tag(),
                                  hn::MaskedLoad(hn::FirstN(half, count), half, from));
    }
#endif
    return Pack<T>::load(from, count);
  } else {
    return *from;
  }
}

template <class T>
HWY_INLINE void store_strip(Strip<T> value, T* to, std::int64_t count) {
  if constexpr (std::is_floating_point_v<T>) {
#if HWY_MAX_BYTES >= 64 && !HWY_MEM_OPS_MIGHT_FAULT
    if (2 * count <= Pack<T>::kLanes) {
      const hn::Half<typename Pack<T>::Tag> half;
      return hn::BlendedStore(hn::LowerHalf(half, value.v), hn::FirstN(half, count), half, to);
    }
#endif
    value.store(to, count);
  } else {
    *to = value;
  }
}

/// Positions `begin` to `end - 1` in the order of the groups, at one strip of columns.
struct GroupRows {
  static constexpr std::int64_t kPrefetchDistance = 40;
  /// The positions that one load covers.
  static constexpr std::int64_t kStep = 1;

  /// These finish a fold, so that each lane has the result for its column.
  template <class State>
  static HWY_INLINE State total_of(State folded) {
    return folded;
  }
  template <class State>
  static HWY_INLINE State peak_of(State folded) {
    return folded;
  }

  /// `value` with zeros in the lanes that have no row.
  template <class V>
  HWY_INLINE V inside(V value, std::int64_t /*position*/) const {
    return value;
  }

  std::int64_t row(std::int64_t position) const {
    return order != nullptr ? order[position] : position;
  }

  template <class T>
  HWY_INLINE Strip<T> of_group(const T* y) const {
    return load_strip(y + slot, count);
  }
  /// Lanes that `PackedRows` has no row for hold `rest`.
  template <class T>
  HWY_INLINE Strip<T> load(const T* x, std::int64_t position, double /*rest*/ = 0) const {
    return load_strip(x + offset + row(position) * columns, count);
  }
  /// For the first pass over rows, which may lie anywhere.
  template <class T>
  HWY_INLINE Strip<T> fetch(const T* x, std::int64_t position, double /*rest*/ = 0) const {
    prefetch(x, position);
    return load(x, position);
  }
  template <class T>
  HWY_INLINE void prefetch(const T* x, std::int64_t position) const {
    // In order, a strip looks ahead to its own place in the next piece.
    const std::int64_t later = position + (order != nullptr ? kPrefetchDistance : kRowsPerPiece);
    if (later < all_rows) __builtin_prefetch(x + offset + row(later) * columns);
  }
  template <class T>
  HWY_INLINE void store(Strip<T> value, T* y, std::int64_t position) const {
    store_strip(value, y + offset + row(position) * columns, count);
  }

  const std::int64_t* order;
  std::int64_t all_rows;
  std::int64_t columns;
  std::int64_t group_begin = 0;
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t offset = 0;  ///< Of the strip in row 0.
  std::int64_t slot = 0;    ///< Of the strip in an array with a row for each group.
  std::int64_t count = 0;   ///< Columns from the strip's first on.
  /// Up to this position, the same thread writes all later rows afterwards.
  std::int64_t own_end = 0;
};

/// The rows of a single column, with consecutive positions in the lanes.
template <class T>
struct PackedRows : GroupRows {
  static constexpr std::int64_t kStep = Pack<T>::kLanes;

  static HWY_INLINE Pack<T> total_of(Pack<T> folded) { return folded.sum_of_lanes(); }
  static HWY_INLINE Pack<T> peak_of(Pack<T> folded) { return folded.max_of_lanes(); }

  HWY_INLINE Pack<T> inside(Pack<T> value, std::int64_t position) const {
    return hn::IfThenElseZero(has_row(position), value.v);
  }
  HWY_INLINE auto has_row(std::int64_t position) const {
    return hn::FirstN(typename Pack<T>::Tag(), std::min(end - position, kStep));
  }

  HWY_INLINE Pack<T> of_group(const T* y) const { return y[slot]; }
  HWY_INLINE Pack<T> load(const T* x, std::int64_t position, double rest = 0) const {
    const std::int64_t left = std::min(end - position, kStep);
    // Reading on into the next group is cheaper than a partial load.
    if (order == nullptr) {
      return where(has_row(position), Pack<T>::load(x + offset + position, all_rows - position),
                   rest);
    }
    T lanes[kStep];
    for (std::int64_t k = 0; k < kStep; ++k) {
      lanes[k] = x[offset + order[position + std::min(k, left - 1)]];
    }
    return where(has_row(position), Pack<T>::load(lanes), rest);
  }
  HWY_INLINE Pack<T> fetch(const T* x, std::int64_t position, double rest = 0) const {
    prefetch(x, position);
    return load(x, position, rest);
  }
  HWY_INLINE void prefetch(const T* x, std::int64_t position) const {
    for (std::int64_t k = 0; order != nullptr && k < kStep; ++k)
      GroupRows::prefetch(x, position + k);
  }
  HWY_INLINE void store(Pack<T> value, T* y, std::int64_t position) const {
    if (order == nullptr) return value.store(y + offset + position, own_end - position);
    T lanes[kStep];
    value.store(lanes);
    for (std::int64_t k = 0; k < std::min(end - position, kStep); ++k) {
      y[offset + order[position + k]] = lanes[k];
    }
  }
};

/// The rows at `N` whole strips side by side, which so share their loops and addresses.
template <class T, int N>
struct WideRows : GroupRows {
  using Value = Packs<T, N>;

  HWY_INLINE Value load(const T* x, std::int64_t position) const {
    return Value::load(x + offset + row(position) * columns);
  }
  HWY_INLINE Value fetch(const T* x, std::int64_t position) const {
    prefetch(x, position);
    return load(x, position);
  }
  HWY_INLINE void prefetch(const T* x, std::int64_t position) const {
    for (std::int64_t c = 0; c < N * Pack<T>::kLanes; c += kPerLine<T>)
      GroupRows::prefetch(x + c, position);
  }
  HWY_INLINE void store(const Value& value, T* y, std::int64_t position) const {
    value.store(y + offset + row(position) * columns);
  }
};

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
