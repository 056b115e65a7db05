// Seeded random numbers for samples, cotangents and directions.
#pragma once

#include <cstdint>

#include "twingrad/core/philox.h"

namespace twingrad::detail {

/// The verifier's own random numbers, apart from every stream that a function can draw from.
class Draws {
 public:
  explicit Draws(std::uint64_t seed) : seed_(seed) {}

  /// In [0, 1).
  double unit() { return unit_interval(philox(~seed_, counter_++).low); }
  /// Of either sign, and 0.5 to 1 in size, so that no element is left out of a projection.
  double weight() {
    const double u = unit();
    return u < 0.5 ? u - 1 : u;
  }

 private:
  std::uint64_t seed_;
  std::uint64_t counter_ = 0;
};

}  // namespace twingrad::detail
