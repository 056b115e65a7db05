// The inner loops of gathers and scatter sums over whole rows. An index that equals `count`, one
// past the last row, stands for no row.
#pragma once

#include <cstdint>

namespace twingrad::detail::cpu {

struct IndexedRows {
  const std::int64_t* index;
  std::int64_t length;
  /// Of the array that the index points into.
  std::int64_t count;
  std::int64_t width;
  /// Where this is a part of a longer index: how many entries follow it.
  std::int64_t following = 0;
  /// Of the whole result of a `take`. A large one is fetched ahead, or stored past the caches.
  std::int64_t result_elements = 0;
};

template <class T>
struct IndexedRowLoops {
  /// Row i of `y` becomes row `index[i]` of `x`, or zeros.
  void (*take)(const IndexedRows& rows, const T* x, T* y) = nullptr;
  /// Adds row i of `x` to row `index[i]` of `sums`, in the order of the index.
  void (*add)(const IndexedRows& rows, const T* x, double* sums) = nullptr;
  /// Raises row `index[i]` of `peaks` to row i of `x`, passing over NaN. Each index names a row.
  void (*raise)(const IndexedRows& rows, const T* x, T* peaks) = nullptr;
  /// As `add`, but up to 16 rows in turn with one index may first be added in their own precision.
  void (*add_by_runs)(const IndexedRows& rows, const T* x, double* sums) = nullptr;
};

/// For rows of this width.
template <class T>
IndexedRowLoops<T> indexed_row_loops(std::int64_t width);
template <>
IndexedRowLoops<float> indexed_row_loops(std::int64_t width);
template <>
IndexedRowLoops<double> indexed_row_loops(std::int64_t width);

}  // namespace twingrad::detail::cpu
