// Running extremes, differences and integrals along a dim.
#pragma once

#include <cstdint>

#include "twingrad/composite/order.h"

namespace twingrad {

struct DiffOptions {
  /// How many times to take the differences.
  std::int64_t n = 1;
  std::int64_t dim = -1;
  /// Joined to the ends first.
  Tensor prepend{};
  Tensor append{};
};

struct TrapezoidOptions {
  /// Where the samples lie: a vector, or a tensor that broadcasts with them.
  Tensor x{};
  /// Their spacing, if there is no `x`.
  double dx = 1;
  std::int64_t dim = -1;
};

/// The extreme so far. The last of tied elements wins, and NaN beats every number.
ValuesAndIndices cummax(const Tensor& x, std::int64_t dim);
ValuesAndIndices cummin(const Tensor& x, std::int64_t dim);
/// `logsumexp` of the elements so far.
Tensor logcumsumexp(const Tensor& x, std::int64_t dim);

/// x[i + 1] - x[i].
Tensor diff(const Tensor& x, const DiffOptions& options = {});
/// The integral by the trapezoidal rule.
Tensor trapezoid(const Tensor& y, const TrapezoidOptions& options = {});

}  // namespace twingrad
