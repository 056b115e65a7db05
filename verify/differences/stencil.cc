#include "twingrad/verify/differences/stencil.h"

#include <algorithm>
#include <array>
#include <limits>

namespace twingrad::detail {

std::vector<Slope> measure_slopes(const Outputs& outputs, absl::FunctionRef<Numbers(double)> at,
                                  const Blocks& blocks) {
  constexpr std::array<double, 3> kSteps = {1, 2, 4};
  const Numbers& centre = outputs.centre;
  std::vector<Slope> slopes(blocks.count);
  std::array<Numbers, 3> ahead;
  std::array<Numbers, 3> behind;
  for (std::size_t k = 0; k < kSteps.size(); ++k) {
    ahead[k] = at(kSteps[k]);
    behind[k] = at(-kSteps[k]);
    // An output whose shape depends on the values has jumped.
    if (ahead[k].size() != centre.size() || behind[k].size() != centre.size()) {
      for (Slope& slope : slopes) slope.roughness.add(std::numeric_limits<double>::infinity());
      return slopes;
    }
  }

  double most_hidden = 0;
  for (std::size_t j = 0; j < centre.size(); ++j) {
    if (outputs.weights[j] == 0) continue;
    std::array<double, 3> odd{};
    std::array<double, 3> even{};
    double largest = std::abs(centre[j]);
    bool moved = false;
    for (std::size_t k = 0; k < kSteps.size(); ++k) {
      const double up = ahead[k][j] - centre[j];
      const double down = behind[k][j] - centre[j];
      odd[k] = (up - down) / (2 * kSteps[k]);
      even[k] = (up + down) / kSteps[k];
      largest = std::max(largest, std::max(std::abs(ahead[k][j]), std::abs(behind[k][j])));
      moved = moved || up != 0 || down != 0;
    }
    const double weight = std::abs(outputs.weights[j]);
    const double rounding = weight * (outputs.noise[j] + 2 * outputs.epsilon * largest);
    const std::int64_t block = blocks.of_output(j);
    if (std::isfinite(rounding)) most_hidden = std::max(most_hidden, rounding);
    if (block == Blocks::kNone) continue;
    if (!moved) {
      slopes[block].hidden = std::max(slopes[block].hidden, rounding);
      continue;
    }

    // Richardson's extrapolation. The odd part is f' + a h² + b h⁴ + ..., and the even part is
    // J + c h + d h³ + ..., where J is the jump in slope at a kink.
    const double fine = (4 * odd[0] - odd[1]) / 3;
    const double coarse = (4 * odd[1] - odd[2]) / 3;
    const double jump = (16 * even[0] - 10 * even[1] + even[2]) / 7;
    const double roughness = weight * (std::abs(fine - coarse) + std::abs(jump) / 2);
    Slope& slope = slopes[block];
    slope.estimate += outputs.weights[j] * (fine + (fine - coarse) / 15);
    slope.size.add(weight * fine);
    slope.roughness.add(roughness);
    slope.unexplained.add(std::max(roughness - 2 * rounding, 0.0));
    slope.rounding.add(rounding);
  }
  // A block that seems to have no output may move any by less than it can show.
  for (Slope& slope : slopes) {
    if (slope.noise() == 0) slope.hidden = most_hidden;
  }
  return slopes;
}

}  // namespace twingrad::detail
