#include "twingrad/train/optim/line_search.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <utility>

namespace twingrad::detail {
namespace {

constexpr double kDecrease = 1e-4;
constexpr double kFlattening = 0.9;
constexpr int kMostTrials = 25;
constexpr int kMostWidenings = 60;

// Where the cubic that fits both points is least, kept within two bounds; their middle if it has no
// minimum.
double cubic_minimum(const LinePoint& a, const LinePoint& b, double bound, double other_bound) {
  const double width = b.step - a.step;
  const double bend = a.slope + b.slope - 3 * (b.loss - a.loss) / width;
  const double root = std::copysign(std::sqrt(bend * bend - a.slope * b.slope), width);
  const double least = b.step - width * (b.slope + root - bend) / (b.slope - a.slope + 2 * root);
  if (!std::isfinite(least)) return std::midpoint(bound, other_bound);
  return std::clamp(least, std::min(bound, other_bound), std::max(bound, other_bound));
}

// The margins make the bracket shrink by a tenth at least. Nothing can be fitted to a loss that is
// not finite, and it may be so for a long way.
double step_within(const LinePoint& best, const LinePoint& limit) {
  const auto part_way = [&](double share) { return std::lerp(best.step, limit.step, share); };
  if (!std::isfinite(limit.loss + limit.slope)) return part_way(0.1);
  return cubic_minimum(best, limit, part_way(0.1), part_way(0.9));
}

}  // namespace

LinePoint strong_wolfe(absl::FunctionRef<LinePoint(double step)> evaluate, const LinePoint& start,
                       double first_step, double resolution) {
  // `best` has the lowest loss among the points that fall enough, and slopes down toward `limit`.
  LinePoint best = start;
  std::optional<LinePoint> limit;
  double step = first_step;
  int widenings = 0;
  const auto is_too_short_to_tell = [&](const LinePoint& point) {
    return std::abs(point.loss - best.loss) <= best.noise &&
           point.slope < kFlattening * start.slope;
  };
  for (int trial = 0; trial < kMostTrials; ++trial) {
    LinePoint point = evaluate(step);
    while (!limit && is_too_short_to_tell(point) && widenings++ < kMostWidenings)
      point = evaluate(step *= 10);
    const bool falls = std::isfinite(point.loss + point.slope) && point.loss < best.loss &&
                       point.loss <= start.loss + kDecrease * step * start.slope;
    if (!falls) {
      limit = std::move(point);
    } else if (std::abs(point.slope) <= -kFlattening * start.slope) {
      return point;
    } else {
      const double onward = limit ? limit->step - step : 1;
      if (point.slope * onward >= 0) limit = best;
      if (!limit) step = cubic_minimum(best, point, step + 0.01 * (step - best.step), 10 * step);
      best = std::move(point);
    }
    if (!limit) continue;
    if (std::abs(limit->step - best.step) <= resolution) break;
    step = step_within(best, *limit);
  }
  return best;
}

}  // namespace twingrad::detail
