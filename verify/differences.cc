#include "twingrad/verify/differences.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <utility>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/verify/stencil.h"

namespace twingrad::detail {
namespace {

constexpr std::size_t kGroupsPerInput = 8;
constexpr std::size_t kGroupsPerCotangent = 2;
// Enough to corner a few kinks among a million elements.
constexpr int kRoughSplitsPerGroup = 48;

constexpr int kMostSteps = 7;
constexpr double kInfinity = std::numeric_limits<double>::infinity();

// One real number of a variable.
struct Coordinate {
  std::size_t in_variable;
  std::size_t in_gradient;
  double value;
  double direction;
};

using Group = std::span<const Coordinate>;

enum class Outcome { kAgrees, kDiffers, kRough };

// For a group of one, `estimate` is its derivative.
struct Probe {
  Outcome outcome = Outcome::kRough;
  double estimate = 0;
  double tolerance = 0;
};

class Differ {
 public:
  Differ(Tower& tower, const Point& point, int level, DType precision, const CheckOptions& options,
         const Numbers& gradient, Tolerance& gradient_tolerance)
      : tower_(tower),
        point_(point),
        level_(level),
        precision_(precision),
        epsilon_(epsilon(precision)),
        first_step_(std::pow(epsilon_, 0.2) / 4),
        options_(options),
        gradient_(gradient),
        gradient_tolerance_(gradient_tolerance),
        centre_(tower.numbers(point, level - 1)),
        weights_(numbers_of(
            Point(point.begin() + static_cast<std::ptrdiff_t>(tower.first_cotangent(level)),
                  point.end()))),
        all_finite_(std::all_of(centre_.begin(), centre_.end(),
                                [](double y) { return std::isfinite(y); })) {}

  DifferenceResult run(Draws& draws) {
    measure_noise(draws);
    std::size_t offset = 0;
    for (const std::size_t variable : tower_.variables(level_)) {
      variable_ = variable;
      values_ = numbers_of(point_[variable]);
      check_variable(coordinates(offset, draws));
      if (result_.wrong) break;
      offset += values_.size();
    }
    if (!all_finite_ && !result_.unjudged) result_.unjudged = Finding{.order = level_, .input = -1};
    return result_;
  }

 private:
  // Just beside the point, where values are neither exact nor at a kink.
  void measure_noise(Draws& draws) {
    Point beside = point_;
    for (const std::size_t i : tower_.variables(level_)) {
      Numbers moved = numbers_of(point_[i]);
      for (double& x : moved) {
        x += std::copysign(first_step_ * draws.weight() * std::max(std::abs(x), 1.0), x);
      }
      beside[i] = tensor_of(moved, point_[i]);
    }
    noise_.assign(centre_.size(), 0);
    const Numbers reference = outputs_at(beside);
    if (reference.size() != centre_.size()) return;
    const auto rerun = [&](const Disturbance& d) { return outputs_at(disturbed(beside, d)); };
    Tolerance tolerance(reference, precision_, rerun);
    tolerance.refine_fully();
    for (std::size_t j = 0; j < noise_.size(); ++j) {
      // The measured roughness adds to this, so it needs only part of the safety factor.
      if (std::isfinite(tolerance.at(j))) noise_[j] = tolerance.at(j) / 3;
    }
  }

  // Empty if the step has left the function's domain.
  Numbers outputs_at(const Point& point) {
    try {
      return tower_.numbers(point, level_ - 1);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kOutOfMemory) throw;
      return {};
    }
  }

  // Sorted by the size of the gradient, so that large elements do not drown small ones.
  std::vector<Coordinate> coordinates(std::size_t offset, Draws& draws) {
    std::vector<Coordinate> all;
    for (std::size_t i = 0; i < values_.size(); ++i) {
      const Coordinate c{i, offset + i, values_[i], draws.weight()};
      if (std::isfinite(c.value) && (all_finite_ || std::isfinite(gradient_[c.in_gradient]))) {
        all.push_back(c);
      } else if (!result_.unjudged) {
        result_.unjudged = finding(c, {});
      }
    }
    const auto size = [this](const Coordinate& c) {
      const double g = std::abs(gradient_[c.in_gradient]);
      return std::isnan(g) ? kInfinity : g;
    };
    std::stable_sort(all.begin(), all.end(),
                     [&](const Coordinate& a, const Coordinate& b) { return size(a) < size(b); });
    return all;
  }

  void check_variable(const std::vector<Coordinate>& all) {
    const std::size_t groups = std::min(
        all.size(), variable_ < tower_.input_count() ? kGroupsPerInput : kGroupsPerCotangent);
    for (std::size_t g = groups; g > 0 && !result_.wrong; --g) {
      const std::size_t first = all.size() * (g - 1) / groups;
      rough_splits_left_ = kRoughSplitsPerGroup;
      judge(Group(all).subspan(first, all.size() * g / groups - first));
    }
    // In a half type, rounding can be as large as the slopes, and then anything would agree.
    if (is_half(precision_) && saw_slope_ && !resolved_slope_) result_.too_coarse = true;
    saw_slope_ = resolved_slope_ = false;
  }

  void judge(Group group) {
    const Probe probe = this->probe(group);
    if (probe.outcome == Outcome::kAgrees) return;
    const bool rough = probe.outcome == Outcome::kRough;
    if (group.size() > 1 && (!rough || rough_splits_left_-- > 0)) {
      judge(group.subspan(group.size() / 2));
      if (!result_.wrong) judge(group.first(group.size() / 2));
    } else if (!rough) {
      result_.wrong = finding(group[0], probe);
    } else if (!result_.unjudged) {
      result_.unjudged = finding(group[0], {});
    }
  }

  // Steps are in proportion to max(|x|, 1). A tiny x near a singular point needs its own scale.
  Probe probe(Group group) {
    const Probe usual = probe_with_shrinking_steps(group, 1);
    const bool any_tiny = std::any_of(group.begin(), group.end(), [this](const Coordinate& c) {
      return c.value != 0 && std::abs(c.value) < first_step_;
    });
    return usual.outcome == Outcome::kRough && any_tiny ? probe_with_shrinking_steps(group, 0)
                                                        : usual;
  }

  Probe probe_with_shrinking_steps(Group group, double least_scale) {
    // Not a whole number, so that no period can fool two steps in a row.
    const double shrink = precision_ == kFloat64 ? 17.3 : 4.3;
    Probe verdict;
    // The roughness per unit step of the tries so far. That of a curve falls as the step shrinks,
    // and that of a kink stays, until rounding grows enough to hide it.
    double roughest = 0;
    bool none_finite = true;
    double step = first_step_;
    for (int tries = 0; tries < kMostSteps && step > 4 * epsilon_; ++tries, step /= shrink) {
      Numbers moves;
      for (const Coordinate& c : group) {
        const double scale = c.value == 0 ? 1 : std::max(std::abs(c.value), least_scale);
        moves.push_back(step * c.direction * scale);
      }
      const Slope slope = slope_along(group, moves);
      if (!std::isfinite(slope.roughness)) continue;
      const bool is_first = std::exchange(none_finite, false);
      const bool smooth = slope.roughness <= 4 * std::sqrt(epsilon_) * slope.size + 2 * slope.noise;
      const bool resolved = (is_first && least_scale > 0) || slope.noise <= 1e-4 * slope.size ||
                            std::max(8 * slope.roughness, slope.noise) <= roughest * step;
      roughest = std::max(roughest, slope.roughness / step);
      if (!smooth) verdict = {};
      if (!smooth || (!resolved && verdict.outcome == Outcome::kRough)) continue;

      // A lone element is wrong only if the next step confirms the estimate.
      const Probe current = compare(group, moves, slope);
      if (verdict.outcome == Outcome::kDiffers &&
          std::abs(current.estimate - verdict.estimate) <= current.tolerance + verdict.tolerance) {
        break;
      }
      verdict = current;
      if (verdict.outcome != Outcome::kDiffers || group.size() > 1) break;
    }
    return verdict;
  }

  Slope slope_along(Group group, const Numbers& moves) {
    const auto at = [&](double steps) {
      Numbers moved = values_;
      for (std::size_t i = 0; i < group.size(); ++i)
        moved[group[i].in_variable] += steps * moves[i];
      Point there = point_;
      there[variable_] = tensor_of(moved, point_[variable_]);
      return outputs_at(there);
    };
    return measure_slope(centre_, at, weights_, noise_, epsilon_);
  }

  Probe compare(Group group, const Numbers& moves, const Slope& slope) {
    double claimed = 0;
    for (std::size_t i = 0; i < group.size(); ++i) {
      claimed += gradient_[group[i].in_gradient] * moves[i];
    }
    if (!std::isfinite(slope.size / moves[0])) return {};  // The derivative is out of range.
    const double error = std::abs(claimed - slope.estimate);
    double tolerance = 0;
    do {
      tolerance = 4 * slope.roughness + slope.noise + options_.rtol * slope.size;
      for (std::size_t i = 0; i < group.size() && std::isfinite(claimed); ++i) {
        tolerance +=
            (gradient_tolerance_.at(group[i].in_gradient) + options_.atol) * std::abs(moves[i]);
      }
    } while (error > tolerance && gradient_tolerance_.refine());
    const bool agrees = error <= tolerance;
    const double seen = std::max(std::abs(claimed), std::abs(slope.estimate));
    saw_slope_ = saw_slope_ || seen > 0;
    resolved_slope_ = resolved_slope_ || tolerance < seen / 2;
    const double terms = slope.size + slope.noise / (24 * epsilon_) * first_step_;
    if (agrees && terms > 0) result_.worst_error = std::max(result_.worst_error, error / terms);
    return {agrees ? Outcome::kAgrees : Outcome::kDiffers, slope.estimate / moves[0],
            tolerance / std::abs(moves[0])};
  }

  Finding finding(const Coordinate& c, const Probe& probe) const {
    const Tensor& x = point_[variable_];
    const auto first =
        gradient_.begin() + static_cast<std::ptrdiff_t>(c.in_gradient - c.in_variable);
    Numbers own(first, first + static_cast<std::ptrdiff_t>(values_.size()));
    const Element claimed(own, c.in_variable, x.shape(), x.dtype());
    own[c.in_variable] = probe.outcome == Outcome::kDiffers ? probe.estimate : NAN;
    return {.order = level_,
            .input = static_cast<int>(variable_),
            .index = claimed.index,
            .value = claimed.value,
            .expected = Element(own, c.in_variable, x.shape(), x.dtype()).value,
            .tolerance = probe.tolerance};
  }

  Tower& tower_;
  const Point& point_;
  const int level_;
  const DType precision_;
  const double epsilon_;
  const double
      first_step_;  // Balances the truncation error of a fifth-order rule against rounding.
  const CheckOptions& options_;
  const Numbers& gradient_;
  Tolerance& gradient_tolerance_;
  const Numbers centre_;
  const Numbers weights_;
  const bool all_finite_;
  Numbers noise_;

  std::size_t variable_ = 0;
  Numbers values_;
  int rough_splits_left_ = 0;
  bool saw_slope_ = false;
  bool resolved_slope_ = false;
  DifferenceResult result_;
};

}  // namespace

DifferenceResult check_differences(Tower& tower, const Point& point, int level, DType precision,
                                   const CheckOptions& options, Draws& draws) {
  const Numbers gradient = tower.numbers(point, level);
  const auto rerun = [&](const Disturbance& d) {
    return tower.numbers(disturbed(point, d), level);
  };
  Tolerance tolerance(gradient, precision, rerun);
  return Differ(tower, point, level, precision, options, gradient, tolerance).run(draws);
}

}  // namespace twingrad::detail
