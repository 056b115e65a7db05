// The two ends of a sum over a fused group's rows, which mind `Rows::shrink`.
#pragma once

#include <algorithm>
#include <cmath>

#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/cpu/fused/tile_program.h"
#include "twingrad/kernels/cpu/reduce/folds.h"

namespace twingrad::detail::cpu {

/// Calls `add(terms)` with the terms for `count` elements of `x`: those themselves, or their
/// squares.
template <class T, class Add>
void with_terms(const Rows& rows, const T* x, std::int64_t count, bool squares, const Add& add) {
  if (rows.shrink == 1 && !squares) return add(x);
  const Scratch<T> terms(count);
  const auto factor = static_cast<T>(squares ? std::sqrt(rows.shrink) : rows.shrink);
  std::transform(x, x + count, terms.data(),
                 [=](T v) { return squares ? (v * factor) * (v * factor) : v * factor; });
  add(terms.data());
}

/// A `Total::finish`. A second run keeps the results that the first has left finite.
template <class T>
bool store_totals(const Rows& rows, const double* sums, std::int64_t count, double divisor, T* y) {
  if (rows.shrink != 1) {
    for (std::int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(y[i])) y[i] = static_cast<T>(sums[i] / divisor / rows.shrink);
    }
  } else if (divisor == 1) {
    std::copy_n(sums, count, y);
  } else {
    std::transform(sums, sums + count, y,
                   [=](double sum) { return static_cast<T>(sum / divisor); });
  }
  return all_finite(y, count);
}

}  // namespace twingrad::detail::cpu
