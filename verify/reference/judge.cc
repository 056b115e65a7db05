#include "twingrad/verify/reference/judge.h"

#include <cmath>
#include <limits>
#include <utility>

#include "twingrad/core/shape_rules.h"
#include "twingrad/verify/diagnosis.h"
#include "twingrad/verify/findings.h"
#include "twingrad/verify/reference/flips.h"

namespace twingrad::detail {
namespace {

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
// Fewer elements say no more together than they do alone.
constexpr std::size_t kFewestProjected = 8;

Numbers with_zeros(Numbers numbers, std::size_t count) {
  numbers.resize(numbers.size() + count);
  return numbers;
}

}  // namespace

Judge::Judge(Numbers reference, Segments segments, Rerun rerun, const JudgeOptions& options)
    : options_(options),
      segments_(std::move(segments)),
      count_(reference.size()),
      reference_(with_zeros(std::move(reference), segments_.size())),
      rerun_{*this, rerun},
      tolerance_(reference_, options.precision, rerun_, options.allowances) {
  tolerance_.widen(options.rtol, options.atol);
  for (const Segment& segment : segments_) typical_.push_back(typical_size(segment.of(reference_)));
}

Numbers Judge::with_projections(Numbers numbers) const {
  if (numbers.size() != count_) return {};  // A shape that depends on the values has changed.
  for (std::size_t k = 0; k < segments_.size(); ++k) {
    const Segment& segment = segments_[k];
    double sum = 0;
    if (segment.size() >= kFewestProjected && typical_[k] > 0) {
      for (std::size_t i = segment.begin; i < segment.end; ++i) {
        const double term =
            (numbers[i] - reference_[i]) / typical_[k] * (reference_[i] / typical_[k]);
        sum += std::isfinite(term) ? term : 0;
      }
      sum /= static_cast<double>(segment.size());
    }
    numbers.push_back(sum);
  }
  return numbers;
}

// A projection averages the noise away, but not a rounded constant or an approximation's bias.
double Judge::tolerance(std::size_t i) const {
  if (i < count_) {
    return hidden_factor_ * tolerance_.at(i) + hidden_bias_ * std::abs(reference_[i]) +
           (hidden_floors_.empty() ? 0 : hidden_floors_[gradient_of(i)]);
  }
  const bool is_coarse = is_half(options_.precision);
  const double bias = (is_coarse ? 1 : 16) * epsilon(options_.precision);
  return hidden_factor_ * (tolerance_.noise(i) * (is_coarse ? 0.6 : 1) + bias) + hidden_bias_ +
         options_.rtol + tolerance_.absolute() / typical_[i - count_];
}

bool Judge::rejects(std::size_t i, double value) const {
  const double error = std::abs(value - reference_[i]);
  return std::isfinite(error) ? error > tolerance(i) : tolerance_.rejects(i, value);
}

void Judge::measure() {
  const int runs = count_ > 100'000 ? 4 : 6;
  while (tolerance_.runs() < runs) tolerance_.refine();
}

std::vector<Ruling> Judge::rule_on(Numbers values) {
  values_ = with_projections(std::move(values));
  std::vector<Ruling> rulings(segments_.size());
  std::vector<std::size_t> outliers = find_outliers(rulings);
  const auto allowed = [this](std::size_t i) { return tolerance(i); };
  for (const std::size_t i : take_flipped(
           {reference_, values_, allowed, rerun_, options_.precision, tolerance_.is_costly()},
           outliers)) {
    // An open projection leaves the gradient open, for which its first number stands.
    std::vector<std::size_t>& flipped = rulings[gradient_of(i)].flipped;
    if (i < count_ || flipped.empty())
      flipped.push_back(i < count_ ? i : segments_[i - count_].begin);
  }

  const auto excess = [&](std::size_t i) {
    const double ratio = std::abs(values_[i] - reference_[i]) / tolerance(i);
    return std::pair(std::isnan(ratio) ? kUnbounded : ratio, count_ - i);
  };
  auto next = outliers.begin();
  for (std::size_t k = 0; k < segments_.size(); ++k) {
    const auto end = std::lower_bound(next, outliers.end(), segments_[k].end);
    std::vector<std::size_t>& wrong = rulings[k].wrong;
    wrong.assign(std::exchange(next, end), end);
    rulings[k].is_misscaled = std::binary_search(end, outliers.end(), projection_of(k));
    const auto sorted = static_cast<std::ptrdiff_t>(std::min(wrong.size(), kSortedWrong));
    std::partial_sort(wrong.begin(), wrong.begin() + sorted, wrong.end(),
                      [&](std::size_t a, std::size_t b) { return excess(a) > excess(b); });
  }
  return rulings;
}

// The tolerance grows only as long as some number needs it to: by more runs, by the worst orders of
// summation, and at last by the sums and the cancellations that no run can see.
std::vector<std::size_t> Judge::find_outliers(std::vector<Ruling>& rulings) {
  std::vector<std::size_t> outliers;
  for (std::size_t i = 0; i < values_.size(); ++i) {
    if (rejects(i, values_[i])) outliers.push_back(i);
  }
  outliers.shrink_to_fit();
  const auto drop_explained = [&](bool by_worst_order) {
    for (std::size_t n = 0; by_worst_order && !is_half(options_.precision) && n < outliers.size();
         ++n)
      rulings[gradient_of(outliers[n])].needs_worst_order = true;
    std::erase_if(outliers, [&](std::size_t i) { return !rejects(i, values_[i]); });
  };
  while (!outliers.empty() && !are_beyond_doubt(outliers) && tolerance_.refine())
    drop_explained(tolerance_.has_tried_worst_order());
  if (!outliers.empty() && options_.hidden_terms > 0) {
    const double unit = epsilon(compute_type(options_.precision));
    hidden_factor_ = 1 + std::sqrt(options_.hidden_terms) / 16 * unit / epsilon(options_.precision);
    hidden_bias_ = options_.hidden_terms / 4 * unit;
    drop_explained(true);
    // A gradient that is 0 but for rounding has terms like those of the others.
    const std::size_t largest =
        std::max_element(typical_.begin(), typical_.end()) - typical_.begin();
    for (std::size_t k = 0; !outliers.empty() && k < segments_.size(); ++k) {
      const bool is_zero = typical_[k] < 64 * epsilon(kFloat64) * typical_[largest];
      hidden_floors_.push_back(
          hidden_cancellation(segments_[is_zero ? largest : k].of(reference_), options_.precision));
      if (is_zero) std::erase(outliers, projection_of(k));
    }
    drop_explained(false);
  }
  return outliers;
}

// Costly runs stop early if, in each gradient, most outliers lie too far out for more runs to
// matter. The fewer there are, the likelier it is that the runs so far missed them by chance.
bool Judge::are_beyond_doubt(const std::vector<std::size_t>& outliers) const {
  if (!tolerance_.is_costly() || !tolerance_.has_tried_worst_order()) return false;
  auto first = outliers.begin();
  for (const Segment& segment : segments_) {
    const auto last = std::lower_bound(first, outliers.end(), segment.end);
    const double far = 3 + 100 / static_cast<double>(std::max<std::ptrdiff_t>(last - first, 1));
    const auto is_near = [&](std::size_t i) {
      return std::abs(values_[i] - reference_[i]) < far * tolerance(i);
    };
    if (2 * std::count_if(first, last, is_near) > last - first) return false;
    first = last;
  }
  // Beside the rounding of a half type, the order of a sum is nothing.
  return is_half(options_.precision) || std::all_of(first, outliers.end(), [&](std::size_t i) {
           return std::abs(values_[i]) > 30 * tolerance(i);
         });
}

Finding Judge::finding(std::size_t i) const {
  Finding finding = finding_at(segments_, i, values_, reference_);
  finding.tolerance = tolerance(i);
  return finding;
}

Finding Judge::first_finding(std::size_t k, const Ruling& ruling) const {
  if (!ruling.wrong.empty()) return finding(ruling.wrong[0]);
  return {.input = static_cast<int>(k),
          .index = unravel(0, segments_[k].shape),
          .value = 1 + values_[projection_of(k)],
          .expected = 1,
          .tolerance = tolerance(projection_of(k)),
          .elements = checked_numel(segments_[k].shape)};
}

std::string Judge::diagnosis(std::size_t k, const Ruling& ruling) const {
  if (vanishes(k)) return "the right gradient is 0 everywhere";
  const Segment& segment = segments_[k];
  const auto is_right = [&](std::span<const double> candidate, const Box& box, bool skips_zeros) {
    return for_each_run(segment, box, [&](std::size_t first, std::size_t last) {
      for (std::size_t i = segment.begin + first; i < segment.begin + last; ++i) {
        if (rejects(i, candidate[i - segment.begin]) && !(skips_zeros && values_[i] == 0) &&
            !std::binary_search(ruling.flipped.begin(), ruling.flipped.end(), i))
          return false;
      }
      return true;
    });
  };
  const bool has_wrong = !ruling.wrong.empty();
  const std::size_t worst = has_wrong ? ruling.wrong[0] : segment.begin;
  return diagnose({.segment = segment,
                   .values = segment.of(values_),
                   .wrong = has_wrong ? std::optional(worst - segment.begin) : std::nullopt,
                   .expected = reference_[worst],
                   .factor = ruling.is_misscaled ? 1 + values_[projection_of(k)]
                                                 : values_[worst] / reference_[worst],
                   .wrong_count = ruling.wrong.size(),
                   .is_right = is_right});
}

double Judge::relative_error(std::size_t k) const {
  return tolerance_.relative_error(values_, segments_[k].begin, segments_[k].end);
}

std::optional<double> Judge::largest_error(std::size_t k) const {
  if (vanishes(k)) return {};
  std::optional<double> largest;
  for (std::size_t i = segments_[k].begin; i < segments_[k].end; ++i) {
    if (!std::isfinite(reference_[i])) continue;
    const double share =
        std::abs(values_[i] - reference_[i]) / std::max(std::abs(reference_[i]), typical_[k]);
    largest = std::max(largest.value_or(0), std::isnan(share) ? kUnbounded : share);
  }
  return largest;
}

bool Judge::vanishes(std::size_t k) const {
  const bool is_wider = options_.allowances.from_float64;
  const double own_share = is_wider ? epsilon(kFloat64) / epsilon(options_.precision) : 1;
  for (std::size_t i = segments_[k].begin; i < segments_[k].end; ++i) {
    if (std::abs(reference_[i]) > own_share * tolerance_.noise(i)) return false;
  }
  return true;
}

// An error must outweigh the one that is there, and the further runs that it would set off.
Proof Judge::proof(std::size_t k) const {
  if (vanishes(k)) return {};
  const Segment& segment = segments_[k];
  const auto unseen = [&](std::size_t i) {
    const double error = std::abs(values_[i] - reference_[i]);
    return std::isfinite(error) ? 1.5 * tolerance(i) + std::min(error, tolerance(i)) : NAN;
  };
  return proof_from(segment.of(reference_),
                    [&](std::size_t i) { return unseen(segment.begin + i); },
                    segment.size() >= kFewestProjected ? unseen(projection_of(k)) : kUnbounded,
                    {is_half(options_.precision), options_.rtol, options_.atol});
}

ErrorMap Judge::map(std::size_t k, const Ruling& ruling) const {
  auto flipped = ruling.flipped.begin();
  ErrorMap map = error_map(segments_[k], [&](std::size_t within) -> double {
    const std::size_t i = segments_[k].begin + within;
    const bool is_flipped = flipped != ruling.flipped.end() && *flipped == i;
    if (is_flipped) ++flipped;
    if (is_flipped || !std::isfinite(reference_[i])) return NAN;
    return std::isfinite(values_[i]) ? std::abs(values_[i] - reference_[i]) / tolerance(i)
                                     : kUnbounded;
  });
  map.input = static_cast<int>(k);
  return map;
}

}  // namespace twingrad::detail
