// The inner loops of reductions. `reduce.cc` arranges them into a tree.
#pragma once

#include <cstdint>
#include <span>

#include "twingrad/core/shape.h"
#include "twingrad/kernels/op_facts.h"

namespace twingrad::detail::cpu {

/// Beyond this, a sum is taken in pieces, so that its rounding error stays small.
inline constexpr std::int64_t kTermsPerAccumulator = 32;

template <class T>
struct FoldLoops {
  /// out[r] folds the `length` elements of row r, for rows that lie end to end.
  void (*rows)(const T* x, std::int64_t rows, std::int64_t length, T* out) = nullptr;
  /// out[c] folds column c, for `columns` adjacent columns of rows that are `stride` apart.
  void (*columns)(const T* x, std::int64_t rows, std::int64_t stride, std::int64_t columns,
                  T* out) = nullptr;
  /// How many accumulators `rows` keeps, which share the rounding error.
  std::int64_t accumulators = 1;
};

/// In a form that compilers vectorize.
template <class T>
bool all_finite(const T* x, std::int64_t count) {
  int finite = 1;
  for (std::int64_t i = 0; i < count; ++i) finite &= static_cast<int>(x[i] * T(0) == T(0));
  return finite != 0;
}

/// Divides `sums`, which are those of the contiguous `x` over `dims`, by `divisor`. A partial sum
/// can overflow where the quotient would not, so any sum that is not finite is taken again, from
/// terms that a power of two has made small enough.
template <class T>
void divide_sums(const T* x, const Shape& shape, const Dims& dims, std::int64_t divisor,
                 std::span<T> sums);

void simd_fold_loops(Fold fold, FoldLoops<float>& loops);
void simd_fold_loops(Fold fold, FoldLoops<double>& loops);

}  // namespace twingrad::detail::cpu
