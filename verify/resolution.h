// Sums up a comparison of one gradient: what it proves, and where its errors lie.
#pragma once

#include <optional>
#include <string>

#include "twingrad/verify/report.h"
#include "twingrad/verify/segment.h"

namespace twingrad::detail {

/// A figure for number i of a segment, or NaN if that was not judged.
using PerNumber = absl::FunctionRef<double(std::size_t)>;

struct Proof {
  /// Empty for a gradient that is 0.
  std::optional<Resolution> resolution{};
  /// Whether a pass would mean too little.
  bool is_too_coarse = false;
};

/// What a pass may leave unseen.
struct Leniency {
  /// For a half type, whose own rounding leaves room for no fine resolution.
  bool is_half = false;
  /// What the user chose to allow is not held against the check.
  double rtol = 0;
  double atol = 0;
};

/// `bound(i)` is the largest error that number i could have had unseen, and `whole` the same for a
/// factor on them all. If that is infinite, the sharpest number stands for it.
Proof proof_from(std::span<const double> gradient, PerNumber bound, double whole,
                 const Leniency& leniency);

std::optional<Resolution> coarser(const std::optional<Resolution>& a,
                                  const std::optional<Resolution>& b);
/// "0.31% in one element, 1.2e-06 in the whole gradient"
std::string resolution_text(const Resolution& resolution);
std::string share_text(double share);

/// `excess(i)` is the error of number i over its tolerance.
ErrorMap error_map(const Segment& segment, PerNumber excess);

}  // namespace twingrad::detail
