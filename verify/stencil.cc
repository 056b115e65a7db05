#include "twingrad/verify/stencil.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

namespace twingrad::detail {

Slope measure_slope(const Numbers& centre, absl::FunctionRef<Numbers(double)> at,
                    const Numbers& weights, const Numbers& noise, double epsilon) {
  constexpr std::array<double, 3> kSteps = {1, 2, 4};
  std::array<Numbers, 3> ahead;
  std::array<Numbers, 3> behind;
  for (std::size_t k = 0; k < kSteps.size(); ++k) {
    ahead[k] = at(kSteps[k]);
    behind[k] = at(-kSteps[k]);
    // An output whose shape depends on the values has jumped.
    if (ahead[k].size() != centre.size() || behind[k].size() != centre.size()) {
      return {.roughness = std::numeric_limits<double>::infinity()};
    }
  }

  Slope slope;
  double hidden = 0;
  for (std::size_t j = 0; j < centre.size(); ++j) {
    if (weights[j] == 0) continue;
    std::array<double, 3> odd{};
    std::array<double, 3> even{};
    double largest = std::abs(centre[j]);
    bool moved = false;
    for (std::size_t k = 0; k < kSteps.size(); ++k) {
      const double up = ahead[k][j] - centre[j];
      const double down = behind[k][j] - centre[j];
      odd[k] = (up - down) / (2 * kSteps[k]);
      even[k] = (up + down) / kSteps[k];
      largest = std::max({largest, std::abs(ahead[k][j]), std::abs(behind[k][j])});
      moved = moved || up != 0 || down != 0;
    }
    const double weight = std::abs(weights[j]);
    const double rounding = weight * (noise[j] + 2 * epsilon * largest);
    if (!moved) {
      hidden = std::max(hidden, rounding);  // It may have moved by less than it can show.
      continue;
    }
    // Richardson's extrapolation. The odd part is f' + a h² + b h⁴ + ..., and the even part is
    // J + c h + d h³ + ..., where J is the jump in slope at a kink.
    const double fine = (4 * odd[0] - odd[1]) / 3;
    const double coarse = (4 * odd[1] - odd[2]) / 3;
    const double jump = (16 * even[0] - 10 * even[1] + even[2]) / 7;
    slope.estimate += weights[j] * (fine + (fine - coarse) / 15);
    slope.size += weight * std::abs(fine);
    slope.roughness += weight * (std::abs(fine - coarse) + std::abs(jump) / 2);
    slope.noise += rounding;
  }
  slope.noise += hidden;
  return slope;
}

}  // namespace twingrad::detail
