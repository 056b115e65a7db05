// What the probes so far have shown of each number of a gradient.
#pragma once

#include <limits>

#include "twingrad/verify/differences/prober.h"
#include "twingrad/verify/resolution.h"

namespace twingrad::detail {

class Evidence {
 public:
  Evidence(const Prober& prober, const Leniency& leniency);

  /// For a number that moved in a probe that was smooth.
  void add(std::size_t i, const Reading& reading, bool is_aligned);
  /// For an aligned probe that agreed: `margin` is the error that it could have missed.
  void add_whole(const Group& group, const Reading& reading, double margin);
  /// Whether some probe of number i has agreed.
  bool vouches_for(std::size_t i) const { return !std::isnan(unseen_[i]); }

  /// Of variable k, if no probe found it wrong; and if one did.
  Proof proof(std::size_t k) const;
  Proof proof_of_failure(std::size_t k) const;
  ErrorMap map(std::size_t k) const;

 private:
  /// The sharpest look at one number: the tolerance for it, and the probe's error over that.
  struct Sighting {
    double tolerance = std::numeric_limits<double>::infinity();
    double excess = std::numeric_limits<double>::quiet_NaN();
  };

  double typical_unseen(const Segment& x) const;

  const Prober& prober_;
  const Leniency leniency_;
  Numbers unseen_;          // The largest error that each number could have, or NaN.
  Numbers unseen_factors_;  // The same for a factor on each variable.
  std::vector<Sighting> sightings_;
};

}  // namespace twingrad::detail
