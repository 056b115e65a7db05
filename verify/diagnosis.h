// Says what a wrong gradient looks like, by trying the usual mistakes against the evidence.
#pragma once

#include <cmath>
#include <string>

#include "twingrad/verify/segment.h"

namespace twingrad::detail {

/// The elements from `begin` up to `end` in each dim.
struct Box {
  Shape begin;
  Shape end;
};

Box whole_of(const Shape& shape);

/// Calls `f(first, last)` for each run of the box's numbers within the segment, until it returns
/// false. Returns whether it never did.
bool for_each_run(const Segment& segment, const Box& box,
                  absl::FunctionRef<bool(std::size_t, std::size_t)> f);

struct Symptoms {
  const Segment& segment;
  std::span<const double> values;
  /// A wrong number, and what it should be, if one is known.
  std::optional<std::size_t> wrong;
  double expected;
  /// The factor on the right gradient that comes nearest to `values`.
  double factor;
  /// How many numbers are wrong, or 0 if that is not known.
  std::size_t wrong_count;
  /// Whether another gradient, in place of `values`, would be right within a box; with the flag,
  /// apart from where `values` is 0.
  absl::FunctionRef<bool(std::span<const double>, const Box&, bool)> is_right;
};

std::string diagnose(const Symptoms& symptoms);

}  // namespace twingrad::detail
