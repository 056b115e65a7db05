// Imitates the rounding errors of another right implementation, so that their effect on a result
// can be measured. rounding.h makes a tolerance of it.
#pragma once

#include <cstdint>

#include "twingrad/autograd/observe/observer.h"

namespace twingrad::detail {

/// The order in which the other implementation may add up a long sum, in float32 at least.
enum class Summation {
  kOurs,   ///< The error does not grow with the number of terms, n.
  kPlain,  ///< One by one: up to 4096 in any order, and more as they come, which errs as √n.
  kWorst,  ///< One by one, with the terms sorted or all equal. The error grows as n.
};

/// The formulas that the other implementation may use in place of ours.
enum class Formulas {
  kOurs,
  kOtherSlopes,  ///< Such as y (1 - y) for `sigmoid`, or a more exact one.
  kOtherValues,  ///< Also such as log(1 + exp(x)) for `softplus`.
};

struct Noise {
  DType precision = kFloat64;
  /// With 0, fused ops still run their composites, but no bit changes.
  std::uint64_t seed = 0;
  /// Multiplies every change.
  double gain = 1;
  Summation summation = Summation::kOurs;
  Formulas formulas = Formulas::kOurs;
  /// Whether a change depends on an element's position instead of its value, and reaches every
  /// input. That breaks ties, and makes the run with `-gain` the mirror image of this one.
  bool by_position = false;
  /// Whether fused ops keep their kernels, which is cheaper and shows less.
  bool is_fused = false;
};

/// While it lives, fused ops run their composites, and each op's results change by a few times what
/// rounding to `precision` would cost. What was not rounded is left alone: zeros, the results of
/// exact ops, and short values such as 1.5 that come from short values. Equal values in one result
/// stay equal. So ties, copies and masks behave as before.
class Disturbance final : public Observer {
 public:
  explicit Disturbance(const Noise& noise)
      : noise_(noise), was_unfused_(std::exchange(thread_state.unfused, !noise.is_fused)) {}
  ~Disturbance() override {
    thread_state.unfused = was_unfused_;
    thread_state.disturbed = was_disturbed_;
  }

  /// A disturbed copy of an input, on no tape.
  Tensor copy_of(const Tensor& x) const;

 private:
  enum class Reach { kLongValues, kNonzeros, kAll };

  void observe(const Call& call) override;
  void add_cancellation(const Call& call) const;
  void add_summation_error(const Call& call) const;
  void disturb(const Array& array, Reach reach) const;
  /// It differs from run to run, and from op to op.
  std::uint64_t salt() const;

  Noise noise_;
  bool was_unfused_;
  bool was_disturbed_ = std::exchange(thread_state.disturbed, true);
  mutable std::uint64_t calls_ = 0;
};

/// The largest relative change that a disturbance makes to one result.
double disturbance_size(DType precision);

}  // namespace twingrad::detail
