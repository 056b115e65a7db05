#include "twingrad/verify/reference/flips.h"

#include <algorithm>
#include <utility>

namespace twingrad::detail {
namespace {

// An outlier, and the changes that disturbed runs made to it. They are in units of its error, so a
// change of 1 explains it.
struct Outlier {
  std::size_t i;
  float least = 0;
  float greatest = 0;
  float latest = 0;
};

double error_at(const FlipSearch& search, std::size_t i) {
  return search.values[i] - search.reference[i];
}

// Two runs with large disturbances that are mirror images. Smooth changes cancel between them, and
// what is left is the jump of each mask that either run flipped. Returns whether an outlier jumped.
bool run_pair(const FlipSearch& search, std::uint64_t seed, std::vector<Outlier>& outliers) {
  const double size = is_half(search.precision) ? 2 : 4;  // Or curvature would pass for a jump.
  bool any_jumps = false;
  for (const double gain : {size, -size}) {
    const Numbers run = search.rerun(Disturbance({.precision = search.precision,
                                                  .seed = seed,
                                                  .gain = gain,
                                                  .summation = Summation::kPlain,
                                                  .by_position = true,
                                                  .is_fused = search.is_fused}));
    if (run.size() != search.reference.size()) return false;
    for (Outlier& outlier : outliers) {
      const double error = error_at(search, outlier.i);
      const double ratio = (run[outlier.i] - search.reference[outlier.i]) / error;
      const auto change = static_cast<float>(std::clamp(ratio, -1e30, 1e30));
      outlier.least = std::fmin(outlier.least, change);
      outlier.greatest = std::fmax(outlier.greatest, change);
      // A jump need only explain what the tolerance does not.
      const double allowed = search.tolerance(outlier.i) / std::abs(error);
      const double least_jump = std::max(std::clamp(1 - allowed, allowed / 8, allowed / 2), 1e-3);
      any_jumps = any_jumps || (gain < 0 && std::abs(change + outlier.latest) > least_jump);
      outlier.latest = change;
    }
  }
  return any_jumps;
}

// A run flips a random share of the doubtful masks. The share that rounding flipped may sum to a
// little more than any of those.
bool is_explained(const FlipSearch& search, const Outlier& outlier) {
  const double allowed = search.tolerance(outlier.i) / std::abs(error_at(search, outlier.i));
  return outlier.greatest + allowed + 0.75 * (outlier.greatest - outlier.least) >= 1;
}

// Of every `stride`-th position.
std::vector<std::size_t> flipped_among(const FlipSearch& search,
                                       const std::vector<std::size_t>& positions,
                                       std::size_t stride) {
  constexpr std::size_t kMostPairs = 32;
  // A small gradient has few masks, of which a pair of runs may well miss the one that flipped.
  const auto patience =
      std::clamp<std::size_t>((std::size_t{4} << 20) / (search.reference.size() + 1), 2, 12);
  std::vector<Outlier> outliers;
  outliers.reserve(positions.size() / stride + 1);
  for (std::size_t n = 0; n < positions.size(); n += stride) {
    if (std::isfinite(error_at(search, positions[n]))) outliers.push_back({positions[n]});
  }
  std::vector<std::size_t> flipped;
  std::size_t quiet_pairs = 0;
  for (std::size_t pair = 1; pair <= kMostPairs && !outliers.empty() && quiet_pairs < patience;
       ++pair) {
    quiet_pairs = run_pair(search, pair, outliers) ? 0 : quiet_pairs + 1;
    if (quiet_pairs == pair) continue;  // No mask has flipped so far.
    std::erase_if(outliers, [&](const Outlier& outlier) {
      if (!is_explained(search, outlier)) return false;
      flipped.push_back(outlier.i);
      return true;
    });
  }
  std::sort(flipped.begin(), flipped.end());
  return flipped;
}

}  // namespace

std::vector<std::size_t> take_flipped(const FlipSearch& search,
                                      std::vector<std::size_t>& outliers) {
  // Among very many, a sample tells whether there are any. A prime stride visits every column.
  constexpr std::size_t kMany = 1 << 19;
  if (outliers.size() > kMany && flipped_among(search, outliers, 31).empty()) return {};
  std::vector<std::size_t> flipped = flipped_among(search, outliers, 1);
  std::erase_if(outliers, [&](std::size_t i) {
    return std::binary_search(flipped.begin(), flipped.end(), i);
  });
  return flipped;
}

}  // namespace twingrad::detail
