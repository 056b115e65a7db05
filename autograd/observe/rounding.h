// How far may two right computations of one value differ? That depends on the terms that cancel on
// the way, which the result does not show. So it is measured: the computation runs again while the
// last bits of every intermediate are disturbed, and the change in each element is its noise.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/observe/observer.h"

namespace twingrad::detail {

/// Elements in row-major order as float64. A complex one takes two numbers, real part first.
using Numbers = std::vector<double>;
Numbers numbers_of(const Tensor& x);
/// With the shape, dtype and device of `like`.
Tensor tensor_of(const Numbers& numbers, const Tensor& like);

/// While it lives, fused ops run their composites, and each op's results lose a few bits more than
/// rounding to `precision` would cost. What was not rounded is left alone: zeros, the results of
/// exact ops, and short values such as 1.5 that come from short values. Equal values in one result
/// stay equal. So ties, copies and masks behave as before.
class Disturbance final : public Observer {
 public:
  /// With this seed, fused ops still run their composites, but no bit changes.
  static constexpr std::uint64_t kUndisturbed = 0;

  /// `textbook` also allows for the cancellation in the usual formulas of `kSaturating` ops.
  Disturbance(DType precision, std::uint64_t seed, bool textbook)
      : precision_(precision),
        seed_(seed),
        textbook_(textbook),
        was_unfused_(std::exchange(thread_state.unfused, true)) {}
  ~Disturbance() override { thread_state.unfused = was_unfused_; }

  /// A disturbed copy of an input, on no tape.
  Tensor copy_of(const Tensor& x) const;

 private:
  void observe(const Call& call) override;
  void add_textbook_cancellation(const Call& call);
  void disturb(const Array& array, std::uint64_t salt, bool short_values_too) const;

  DType precision_;
  std::uint64_t seed_;
  bool textbook_;
  bool was_unfused_;
  std::uint64_t calls_ = 0;
};

/// Repeats a computation, on inputs that it passes through `copy_of`.
using Rerun = absl::FunctionRef<Numbers(const Disturbance&)>;

/// The error that rounding to `precision` may leave in each number of `reference`.
class Tolerance {
 public:
  /// Both `reference` and the callable behind `rerun` must outlive this.
  Tolerance(const Numbers& reference, DType precision, Rerun rerun, bool textbook = false)
      : reference_(reference),
        precision_(precision),
        rerun_(rerun),
        textbook_(textbook),
        noise_(reference.size()) {}

  /// Makes one more disturbed run, unless enough have been made.
  bool refine();
  void refine_fully() {
    while (refine()) {
    }
  }
  /// Adds rtol |reference| + atol.
  void widen(double rtol, double atol) {
    rtol_ = rtol;
    atol_ = atol;
  }
  double at(std::size_t i) const;
  /// The largest error among `values`, relative to the largest term behind any number.
  double relative_error(const Numbers& values) const;

  /// Whether `value` is further from number i than the runs so far explain. Two numbers that are
  /// not finite agree.
  bool rejects(std::size_t i, double value) const;
  /// The positions at which `values` is still rejected after all runs, the worst first. Runs are
  /// made only as long as there are any.
  std::vector<std::size_t> outliers(const Numbers& values);

 private:
  const Numbers& reference_;
  DType precision_;
  Rerun rerun_;
  bool textbook_;
  Numbers
      baseline_;  // The rerun's own undisturbed result, so that no real difference counts as noise.
  Numbers noise_;
  int runs_ = 0;
  double rtol_ = 0;
  double atol_ = 0;
};

}  // namespace twingrad::detail
