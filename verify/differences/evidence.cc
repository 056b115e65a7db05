#include "twingrad/verify/differences/evidence.h"

#include <algorithm>

namespace twingrad::detail {

Evidence::Evidence(const Prober& prober, const Leniency& leniency)
    : prober_(prober),
      leniency_(leniency),
      unseen_(prober.gradient().size(), NAN),
      unseen_factors_(prober.variables().size(), HUGE_VAL),
      sightings_(unseen_.size()) {}

void Evidence::add(std::size_t i, const Reading& reading, bool is_aligned) {
  const double move = std::abs(prober_.direction(i, is_aligned, reading.is_relative));
  const double tolerance = reading.tolerance / move;
  if (reading.outcome == Reading::kAgrees)
    unseen_[i] = std::fmin(unseen_[i], tolerance + reading.error() / move);
  if (tolerance <= 2 * sightings_[i].tolerance) sightings_[i] = {tolerance, reading.excess()};
}

void Evidence::add_whole(const Group& group, const Reading& reading, double margin) {
  Numbers shares(unseen_factors_.size());
  for (const std::size_t i : group) {
    shares[segment_at(prober_.variables(), i)] +=
        prober_.gradient()[i] * prober_.direction(i, true, reading.is_relative);
  }
  for (std::size_t k = 0; k < shares.size(); ++k) {
    if (shares[k] > 0) unseen_factors_[k] = margin / shares[k];
  }
}

// The median.
double Evidence::typical_unseen(const Segment& x) const {
  Numbers known;
  std::copy_if(x.of(unseen_).begin(), x.of(unseen_).end(), std::back_inserter(known),
               [](double bound) { return bound >= 0; });
  if (known.empty()) return 0;
  const auto middle = known.begin() + std::ssize(known) / 2;
  std::nth_element(known.begin(), middle, known.end());
  return *middle;
}

// A gradient counts as 0 if it is only its own rounding noise or, in float64, so small that no move
// up to the size of the variable would change most outputs. A check of that means something only if
// it would have seen a slope of the usual size.
Proof Evidence::proof(std::size_t k) const {
  const Segment& x = prober_.variables()[k];
  const double unseen = typical_unseen(x);
  const double flat = prober_.precision() == kFloat64 ? unseen * prober_.first_step() : 0;
  for (std::size_t i = x.begin; i < x.end; ++i) {
    if (std::abs(prober_.gradient()[i]) > std::max(prober_.gradient_rounding(i), flat)) {
      return proof_from(
          x.of(prober_.gradient()), [&](std::size_t n) { return unseen_[x.begin + n]; },
          unseen_factors_[k], leniency_);
    }
  }
  return {.is_too_coarse = prober_.precision() != kFloat64 &&
                           unseen > 0.02 * prober_.usual_slope(k) + 3 * leniency_.atol +
                                        64 * smallest_normal(prober_.precision())};
}

Proof Evidence::proof_of_failure(std::size_t k) const {
  const Segment& x = prober_.variables()[k];
  const auto tolerance = [&](std::size_t n) {
    const Sighting& sighting = sightings_[x.begin + n];
    return std::isnan(sighting.excess) ? NAN : sighting.tolerance;
  };
  return proof_from(x.of(prober_.gradient()), tolerance, unseen_factors_[k], leniency_);
}

ErrorMap Evidence::map(std::size_t k) const {
  const Segment& x = prober_.variables()[k];
  return error_map(x, [&](std::size_t n) { return sightings_[x.begin + n].excess; });
}

}  // namespace twingrad::detail
