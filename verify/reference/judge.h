// Holds gradients against a reference: element by element, and each as a whole, by its projection
// on the reference. An error that is too small to show in any one element adds up there.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "twingrad/verify/report.h"
#include "twingrad/verify/resolution.h"
#include "twingrad/verify/segment.h"

namespace twingrad::detail {

struct JudgeOptions {
  /// The coarsest dtype that the gradients passed through.
  DType precision = kFloat64;
  Allowances allowances{};
  double rtol = 0;
  double atol = 0;
  /// The most terms of a sum inside a user's backward, where no disturbance reaches.
  double hidden_terms = 0;
};

/// On one gradient. Positions count from the first number of all the gradients.
struct Ruling {
  bool fails() const { return !wrong.empty() || is_misscaled; }

  /// The worst few come first.
  std::vector<std::size_t> wrong{};
  /// Off by no more than a mask explains, if rounding flips it or it sits at a kink.
  std::vector<std::size_t> flipped{};
  bool is_misscaled = false;
  /// Whether the rounding of ordinary sums left some error unexplained.
  bool needs_worst_order = false;
};

class Judge {
 public:
  static constexpr std::size_t kSortedWrong = 10;

  /// The callable behind `rerun` must outlive this.
  Judge(Numbers reference, Segments segments, Rerun rerun, const JudgeOptions& options);
  Judge(const Judge&) = delete;
  Judge& operator=(const Judge&) = delete;

  /// One ruling for each segment. The other functions speak of these values from then on.
  std::vector<Ruling> rule_on(Numbers values);
  /// Measures the rounding even where the values agree without it, as `proof` needs.
  void measure();

  double value(std::size_t i) const { return values_[i]; }
  double expected(std::size_t i) const { return reference_[i]; }
  double tolerance(std::size_t i) const;
  Finding finding(std::size_t i) const;
  /// For a gradient that fails.
  Finding first_finding(std::size_t k, const Ruling& ruling) const;
  std::string diagnosis(std::size_t k, const Ruling& ruling) const;

  /// The largest error, relative to the largest term, and as `Resolution::element` measures it.
  double relative_error(std::size_t k) const;
  std::optional<double> largest_error(std::size_t k) const;
  /// Whether the reference is 0, or only its own rounding noise.
  bool vanishes(std::size_t k) const;
  Proof proof(std::size_t k) const;
  ErrorMap map(std::size_t k, const Ruling& ruling) const;

 private:
  // After the gradients' numbers comes one for each gradient: its projection on the reference,
  // less 1. It is measured and judged like the others.
  Numbers with_projections(Numbers numbers) const;
  std::size_t projection_of(std::size_t k) const { return count_ + k; }
  std::size_t gradient_of(std::size_t i) const {
    return i < count_ ? segment_at(segments_, i) : i - count_;
  }
  bool rejects(std::size_t i, double value) const;
  bool are_beyond_doubt(const std::vector<std::size_t>& outliers) const;
  std::vector<std::size_t> find_outliers(std::vector<Ruling>& rulings);

  struct Projecting {
    Numbers operator()(const Disturbance& d) const { return judge.with_projections(rerun(d)); }
    const Judge& judge;
    Rerun rerun;
  };

  const JudgeOptions options_;
  const Segments segments_;
  const std::size_t count_;
  const Numbers reference_;
  const Projecting rerun_;
  Tolerance tolerance_;
  Numbers typical_;
  Numbers values_;
  double hidden_factor_ = 1;
  double hidden_bias_ = 0;
  Numbers hidden_floors_;  // For each gradient, once they are needed.
};

}  // namespace twingrad::detail
