#include "twingrad/verify/differences/prober.h"

#include <algorithm>
#include <limits>
#include <numeric>

namespace twingrad::detail {
namespace {

constexpr int kMostSteps = 7;
constexpr std::size_t kWideGroup = 64;

Point tensors_at(const Point& point, const std::vector<std::size_t>& positions) {
  Point chosen;
  for (const std::size_t i : positions) chosen.push_back(point[i]);
  return chosen;
}

}  // namespace

// The gradient's side of one block, per unit of step.
struct Prober::Claim {
  double slope = 0;
  double size = 0;
  double rounding = 0;
  double shortest = std::numeric_limits<double>::infinity();
  /// The errors that its terms may have: all of one sign, and of random signs.
  double allowed = 0;
  RootOfSquares random_allowed{};
};

// What the steps so far have shown of one block.
struct Prober::Search {
  // Whether a slope at this step can be trusted. The roughness per unit step of a curve falls as
  // the step shrinks, and that of a kink stays, until rounding grows enough to hide it.
  bool has_resolved(const Slope& slope, double step, bool trusts_first) {
    const double roughness = slope.roughness.value();
    const double noise = slope.rounding.value() > 0 ? slope.rounding.value() : slope.hidden;
    const bool resolved = (is_first && trusts_first) || noise <= 1e-4 * slope.size.value() ||
                          std::max(8 * roughness, noise) <= roughest * step;
    is_first = false;
    roughest = std::max(roughest, roughness / step);
    return resolved;
  }

  double roughest = 0;
  bool is_first = true;
  bool is_open = false;
};

Prober::Prober(const Level& level, const CheckOptions& options, Draws& draws)
    : level_(level),
      options_(options),
      source_(draws),
      epsilon_(epsilon(level.precision)),
      first_step_(std::pow(epsilon_, 0.2) / 4),
      wide_step_(first_step_),
      gradient_(level.tower.numbers(level.point, level.order, level.route)) {
  const Point variables = tensors_at(level.point, level.tower.variables(level.order));
  variables_ = segments_of(variables);
  moved_ = values_ = numbers_of(variables);
  draws_.resize(values_.size());
  redraw();
  const auto cotangents = static_cast<std::ptrdiff_t>(level.tower.first_cotangent(level.order));
  outputs_ = {.centre = level.tower.numbers(level.point, level.order - 1, level.route),
              .weights = numbers_of(Point(level.point.begin() + cotangents, level.point.end())),
              .noise = {},
              .epsilon = epsilon_};
  measure_rounding();
}

void Prober::redraw() {
  for (double& draw : draws_) draw = source_.weight();
}

bool Prober::are_outputs_finite() const {
  return std::all_of(outputs_.centre.begin(), outputs_.centre.end(),
                     [](double y) { return std::isfinite(y); });
}

double Prober::usual_slope(std::size_t k) const {
  double outputs = 0;
  for (std::size_t j = 0; j < output_count(); ++j)
    outputs += outputs_.weights[j] == 0 ? 0 : std::abs(outputs_.weights[j] * outputs_.centre[j]);
  double inputs = 0;
  for (const double x : variables_[k].of(values_)) inputs += std::max(1.0, std::abs(x));
  return outputs / inputs;
}

void Prober::measure_rounding() {
  const auto rounding_of = [&](const Numbers& reference, const Rerun& rerun, double share) {
    Tolerance tolerance(reference, level_.precision, rerun);
    tolerance.refine_fully();
    Numbers rounding(reference.size());
    for (std::size_t i = 0; i < rounding.size(); ++i)
      rounding[i] = std::isfinite(tolerance.at(i)) ? share * tolerance.at(i) : 0;
    return rounding;
  };
  const auto gradient_again = [&](const Disturbance& d) {
    return level_.tower.numbers(disturbed(level_.point, d), level_.order, level_.route);
  };
  gradient_rounding_ = rounding_of(gradient_, gradient_again, 1);

  // Just beside the point, where values are neither exact nor at a kink.
  Numbers moved = values_;
  for (std::size_t i = 0; i < moved.size(); ++i)
    moved[i] += std::copysign(first_step_ * direction(i, false, false), moved[i]);
  const Point beside = point_at(moved);
  const Numbers there = outputs_at(beside);
  outputs_.noise.resize(output_count());
  if (there.size() != output_count()) return;
  const auto outputs_again = [&](const Disturbance& d) { return outputs_at(disturbed(beside, d)); };
  // The measured roughness adds to this, so it needs only part of the safety factor.
  outputs_.noise = rounding_of(there, outputs_again, 0.25);
  if (level_.has_custom_op) add_hidden_rounding(moved, there);
}

// A kernel's long sums show in second differences over steps too short for any curvature. Where its
// terms cancel to a small output, that moves in stairs as high as the rounding of a typical one.
void Prober::add_hidden_rounding(const Numbers& beside, const Numbers& there) {
  for (const double step : {0.25, 0.11}) {
    const auto at = [&](double sign) {
      Numbers moved = beside;
      for (std::size_t i = 0; i < moved.size(); ++i)
        moved[i] += sign * step * std::sqrt(epsilon_) * direction(i, false, true);
      return outputs_at(point_at(moved));
    };
    const Numbers ahead = at(1);
    const Numbers behind = at(-1);
    if (ahead.size() != there.size() || behind.size() != there.size()) continue;
    for (std::size_t j = 0; j < there.size(); ++j) {
      const double bend = 2 * std::abs(ahead[j] - there[j] + behind[j] - there[j]);
      if (std::isfinite(bend)) outputs_.noise[j] = std::max(outputs_.noise[j], bend);
    }
  }
  const auto cotangents = static_cast<std::ptrdiff_t>(level_.tower.first_cotangent(level_.order));
  for (const Segment& output :
       segments_of(Point(level_.point.begin() + cotangents, level_.point.end()))) {
    Numbers sizes;
    for (const double y : output.of(there)) sizes.push_back(std::isfinite(y) ? std::abs(y) : 0);
    if (sizes.empty()) continue;
    const auto quartile = sizes.begin() + (std::ssize(sizes) - 1) * 3 / 4;
    std::nth_element(sizes.begin(), quartile, sizes.end());
    for (std::size_t j = output.begin; j < output.end; ++j)
      outputs_.noise[j] = std::max(outputs_.noise[j], 4 * epsilon_ * *quartile);
  }
}

Point Prober::point_at(const Numbers& values) const {
  Point point = level_.point;
  for (std::size_t k = 0; k < variables_.size(); ++k) {
    Tensor& x = point[level_.tower.variables(level_.order)[k]];
    x = tensor_of(variables_[k].of(values).data(), x);
  }
  return point;
}

// Empty if the step has left the function's domain.
Numbers Prober::outputs_at(const Point& point) {
  try {
    return level_.tower.numbers(point, level_.order - 1, level_.route);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kOutOfMemory) throw;
    return {};
  }
}

// `move` takes a position in the group.
Numbers Prober::outputs_after(const Group& group, absl::FunctionRef<double(std::size_t)> move) {
  std::vector<bool> is_touched(variables_.size());
  for (std::size_t m = 0, k = 0; m < group.size(); ++m) {
    const std::size_t i = group[m];
    moved_[i] += move(m);
    if (i < variables_[k].begin || i >= variables_[k].end) k = segment_at(variables_, i);
    is_touched[k] = true;
  }
  Point there = level_.point;
  for (std::size_t k = 0; k < variables_.size(); ++k) {
    Tensor& x = there[level_.tower.variables(level_.order)[k]];
    if (is_touched[k]) x = tensor_of(variables_[k].of(moved_).data(), x);
  }
  for (const std::size_t i : group) moved_[i] = values_[i];
  return outputs_at(there);
}

double Prober::direction(std::size_t i, bool is_aligned, bool is_relative) const {
  const double size = std::abs(values_[i]);
  const double scale = is_relative && size != 0 ? size : std::max(size, 1.0);
  return scale *
         (is_aligned && gradient_[i] != 0 ? std::copysign(draws_[i], gradient_[i]) : draws_[i]);
}

// As far as a probe goes. The two moves differ in length, so that an even function shows too.
Blocks Prober::blocks_of(std::size_t k) {
  const Segment& variable = variables_[k];
  Group all(variable.size());
  std::iota(all.begin(), all.end(), variable.begin);
  const int shift = variable.parts() == 2 ? 1 : 0;
  return find_blocks(variable, output_count(), [&](absl::FunctionRef<bool(std::size_t)> is_ahead) {
    return outputs_after(all, [&](std::size_t m) {
      return (is_ahead(m >> shift) ? 5 : -4) * first_step_ * direction(all[m], false, false);
    });
  });
}

// A tiny x near a singular point needs steps of its own scale.
std::vector<Reading> Prober::probe(const Group& group, const Blocks& blocks,
                                   const ProbeOptions& options) {
  std::vector<Reading> readings(blocks.count);
  shrink_steps(group, blocks, options, false, readings);
  std::vector<bool> is_tried_again(blocks.count);
  for (const std::size_t i : group) {
    const std::size_t block = blocks.of_number(i);
    if (readings[block].outcome == Reading::kRough && values_[i] != 0 &&
        std::abs(values_[i]) < first_step_)
      is_tried_again[block] = true;
  }
  Group again;
  std::copy_if(group.begin(), group.end(), std::back_inserter(again),
               [&](std::size_t i) { return is_tried_again[blocks.of_number(i)]; });
  if (!again.empty()) shrink_steps(std::move(again), blocks, options, true, readings);
  return readings;
}

void Prober::shrink_steps(Group group, const Blocks& blocks, const ProbeOptions& options,
                          bool is_relative, std::vector<Reading>& readings) {
  // Not a whole number, so that no period can fool two steps in a row.
  const double shrink = level_.precision == kFloat64 ? 17.3 : 4.3;
  const double last_step = std::max(first_step_ / std::pow(shrink, kMostSteps - 0.5), 4 * epsilon_);
  const bool is_wide = blocks.count == 1 && group.size() > kWideGroup && !is_relative;

  std::vector<Search> searches(blocks.count);
  std::vector<Claim> claims(blocks.count);
  for (const std::size_t i : group) {
    const std::size_t block = blocks.of_number(i);
    const std::size_t replaced = i - options.first_replaced;
    const double g =
        replaced < options.replacement.size() ? options.replacement[replaced] : gradient_[i];
    const double move = direction(i, options.is_aligned, is_relative);
    Claim& claim = claims[block];
    claim.slope += g * move;
    claim.size += std::abs(g * move);
    claim.shortest = std::min(claim.shortest, std::abs(move));
    const double allowed =
        (gradient_rounding_[i] + options_.rtol * std::abs(g) + options_.atol) * std::abs(move);
    claim.rounding += gradient_rounding_[i] * std::abs(move);
    claim.allowed += allowed;
    claim.random_allowed.add(allowed);

    searches[block].is_open = true;
    readings[block] = {Reading::kRough};
  }

  for (double step = is_wide ? wide_step_ : first_step_; !group.empty() && step > last_step;
       step /= shrink) {
    Numbers moves;
    moves.reserve(group.size());
    for (const std::size_t i : group)
      moves.push_back(step * direction(i, options.is_aligned, is_relative));
    const auto at = [&](double steps) {
      return outputs_after(group, [&](std::size_t m) { return steps * moves[m]; });
    };
    const std::vector<Slope> slopes = measure_slopes(outputs_, at, blocks);
    for (std::size_t block = 0; block < blocks.count; ++block) {
      const Slope& slope = slopes[block];
      Search& search = searches[block];
      Reading& reading = readings[block];
      if (!search.is_open || !std::isfinite(slope.roughness.value())) continue;
      const bool resolved = search.has_resolved(slope, step, !is_relative);
      if (slope.unexplained.value() >
          4 * std::sqrt(epsilon_) * slope.size.value() + slope.rounding.value()) {
        reading = {Reading::kRough};
        continue;
      }
      if (!resolved && reading.outcome == Reading::kRough) continue;

      Reading current = compare(slope, claims[block], step, options.is_aligned);
      current.is_relative = is_relative;
      const double drift = std::abs(current.estimate - reading.estimate);
      const bool is_confirmed = reading.outcome == Reading::kDiffers &&
                                drift <= current.tolerance + reading.tolerance &&
                                !(drift > current.error());
      if (!is_confirmed) reading = current;
      search.is_open = !is_confirmed && options.confirms && reading.outcome == Reading::kDiffers;
      if (is_wide) wide_step_ = std::min(first_step_, step * shrink);
    }
    std::erase_if(group, [&](std::size_t i) { return !searches[blocks.of_number(i)].is_open; });
  }
}

Reading Prober::compare(const Slope& slope, const Claim& claim, double step, bool is_aligned) {
  const double size = slope.size.value() / step;
  if (!std::isfinite(size / claim.shortest) && !std::isfinite(claim.slope))
    return {Reading::kRough};  // The derivative is out of range.
  Reading reading{.claimed = claim.slope,
                  .estimate = slope.estimate / step,
                  .tolerance = (4 * slope.roughness.value() + slope.noise()) / step};
  // Rounding has a safety factor of its own, and the user's tolerances have none.
  const double spread = options_.rtol + options_.atol > 0 ? 4 : 1;
  if (std::isfinite(claim.slope))
    reading.tolerance +=
        is_aligned ? claim.allowed : std::min(claim.allowed, spread * claim.random_allowed.value());

  // The rounding of the two sums themselves.
  const auto terms = static_cast<double>(gradient_.size() + output_count());
  reading.tolerance +=
      std::sqrt(terms) * epsilon(kFloat64) * std::fmin(claim.size, std::abs(reading.estimate));
  if (!std::isfinite(reading.tolerance)) return {Reading::kRough};
  reading.outcome = reading.error() <= reading.tolerance ? Reading::kAgrees : Reading::kDiffers;
  const double scale = std::max(size, claim.size) +
                       (slope.noise() / step * first_step_ + claim.rounding) / (16 * epsilon_);
  if (reading.outcome == Reading::kAgrees && scale > 0)
    worst_error_ = std::max(worst_error_, reading.error() / scale);

  return reading;
}

}  // namespace twingrad::detail
