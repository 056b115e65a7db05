// The terms in which a formula (kernels/math) and an op's record (autograd/op/op.h) describe an op.
#pragma once

#include <cstdint>

namespace twingrad::detail {

/// How a reduction combines two elements.
enum class Fold : std::uint8_t { kSum, kMax, kMin };

/// The time that an elementwise op takes for one element.
enum class Cost : std::uint8_t {
  kTrivial,   ///< One addition or product: less than reading the result from memory.
  kOrdinary,  ///< A few of those, or a division.
  kCostly,    ///< Many, as for `exp`.
};

/// The numbers above `low` and below `high`. Either may be infinite.
struct Interval {
  double low;
  double high;
};

}  // namespace twingrad::detail
