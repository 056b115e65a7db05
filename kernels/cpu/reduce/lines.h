// Scans run along the lines of an axis. Each step waits for the one before, so speed comes from
// advancing a bundle of lines together: adjacent ones vectorize, and distant ones overlap in time.
#pragma once

#include <algorithm>
#include <cstdint>
#include <type_traits>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {

inline constexpr std::int64_t kMaxBundle = 128;

template <std::int64_t N>
using Constant = std::integral_constant<std::int64_t, N>;

/// Position i of line k is at `first + i * step + k * spacing`. `Width` and `Spacing` are integers
/// or, where the compiler should know them, constants.
template <class Width, class Spacing>
struct Bundle {
  std::int64_t first;
  std::int64_t step;
  std::int64_t length;
  Width width;
  Spacing spacing;

  std::int64_t at(std::int64_t i, std::int64_t k) const { return first + i * step + k * spacing; }

  /// Calls `f(k, offset)` for positions `begin` to `end - 1` of every line, in that order.
  template <class F>
  [[gnu::always_inline]] void forward(std::int64_t begin, std::int64_t end, const F& f) const {
    for (std::int64_t i = begin; i < end; ++i) {
      for (std::int64_t k = 0; k < width; ++k) f(k, at(i, k));
    }
  }

  /// The same lines, from the other end.
  Bundle reversed() const { return {at(length - 1, 0), -step, length, width, spacing}; }
};

/// Calls `f(bundle)` until every line of a contiguous array has been in one.
template <class F>
void for_each_bundle(const Axis& axis, bool reverse, const F& f) {
  if (axis.length == 0) return;
  const auto run = [&](auto bundle) { f(reverse ? bundle.reversed() : bundle); };
  const auto adjacent = [&](std::int64_t first, std::int64_t width) {
    run(Bundle<std::int64_t, Constant<1>>{first, axis.inner, axis.length, width, {}});
  };
  if (axis.inner == 1) {
    constexpr std::int64_t kRows = 4;
    return parallel_for(
        ceil_div(axis.outer, kRows), 4 * kRows * axis.length,
        [&](std::int64_t begin, std::int64_t end) {
          std::int64_t row = begin * kRows;
          for (; row + kRows <= std::min(end * kRows, axis.outer); row += kRows) {
            run(Bundle<Constant<kRows>, std::int64_t>{
                row * axis.length, 1, axis.length, {}, axis.length});
          }
          for (; row < std::min(end * kRows, axis.outer); ++row) {
            run(Bundle<Constant<1>, Constant<1>>{row * axis.length, 1, axis.length, {}, {}});
          }
        });
  }
  const std::int64_t strips = ceil_div(axis.inner, kMaxBundle);
  parallel_for(axis.outer * strips, axis.length * std::min(axis.inner, kMaxBundle),
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t task = begin; task < end; ++task) {
                   const std::int64_t column = task % strips * kMaxBundle;
                   adjacent(task / strips * axis.length * axis.inner + column,
                            std::min(kMaxBundle, axis.inner - column));
                 }
               });
}

/// One running value for each line of a bundle.
template <class T>
class Carry {
 public:
  template <class Lines>
  Carry(const Lines& lines, T initial) {
    for (std::int64_t k = 0; k < lines.width; ++k) values_[k] = initial;
  }
  T& operator[](std::int64_t k) { return values_[k]; }

 private:
  union {
    T values_[kMaxBundle];  // In a union, so that unused complex numbers are not zeroed.
  };
};

/// Writes to y the running results of `combine` on x.
template <class Lines, class T, class State, class Combine>
void running(const Lines& lines, const T* x, T* y, bool exclusive, State identity,
             Combine combine) {
  // An exclusive scan is an inclusive one written a step later.
  const std::int64_t lag = exclusive ? lines.step : 0;
  const auto rounded = [](const State& state) { return T(Wide<T>(state)); };
  if (exclusive)
    lines.forward(0, 1, [&](auto /*k*/, std::int64_t at) { y[at] = rounded(identity); });
  Carry<State> total(lines, identity);
  lines.forward(0, lines.length - (exclusive ? 1 : 0), [&](std::int64_t k, std::int64_t at) {
    total[k] = combine(total[k], State(Wide<T>(x[at])));
    y[at + lag] = rounded(total[k]);
  });
}

}  // namespace twingrad::detail::cpu
