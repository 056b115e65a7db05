// How far may two right computations of one value differ? That depends on the terms that cancel on
// the way, which the result does not show. So it is measured: the computation runs again while the
// last bits of every intermediate are disturbed, and the change in each element is its noise.
#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/observe/disturbance.h"

namespace twingrad::detail {

/// Elements in row-major order as float64. A complex one takes two numbers, real part first.
using Numbers = std::vector<double>;
Numbers numbers_of(const Tensor& x);
void append_numbers(const Tensor& x, Numbers& numbers);
/// With the shape, dtype and device of `like`.
Tensor tensor_of(const double* numbers, const Tensor& like);

/// The root mean square of the finite numbers.
double typical_size(std::span<const double> numbers);
/// No disturbance reaches into a user's kernel, where terms may cancel, as in 1 - tanh². This is
/// how far any element of such a result may be off: the whole of it shows how large the terms are.
double hidden_cancellation(std::span<const double> result, DType precision);

/// Repeats a computation, on inputs that it passes through `copy_of`.
using Rerun = absl::FunctionRef<Numbers(const Disturbance&)>;

/// What sets the two computations apart, besides the rounding of each op.
struct Allowances {
  /// The other one may add up its sums in any order.
  bool any_order = false;
  Formulas formulas = Formulas::kOurs;
  /// The reference and the reruns are in float64, and `precision` is coarser. The disturbance is
  /// then made tiny and its effect scaled up, so that no mask flips and passes for noise.
  bool from_float64 = false;
};

/// The error that rounding to `precision` may leave in each number of `reference`.
class Tolerance {
 public:
  /// Both `reference` and the callable behind `rerun` must outlive this.
  Tolerance(const Numbers& reference, DType precision, Rerun rerun, Allowances allowances = {});

  /// Makes one more disturbed run, unless enough have been made.
  bool refine();
  void refine_fully() {
    while (refine()) {
    }
  }
  int runs() const { return runs_; }
  bool has_tried_worst_order() const;
  /// Whether a run takes so much time and memory that fused ops had better keep their kernels.
  bool is_costly() const { return allowances_.from_float64 && noise_.size() > 1 << 19; }
  /// Adds rtol |reference| + atol.
  void widen(double rtol, double atol) {
    relative_ += rtol;
    absolute_ += atol;
  }

  double at(std::size_t i) const {
    return noise(i) + relative_ * std::abs(reference_[i]) + absolute_;
  }
  /// The part of that which was measured, and the part that all numbers get.
  double noise(std::size_t i) const { return safety_ * noise_[i]; }
  double absolute() const { return absolute_; }
  /// The largest error among `values`, relative to the largest term behind any of their numbers.
  double relative_error(const Numbers& values, std::size_t begin, std::size_t end) const;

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
  Allowances allowances_;
  double safety_;
  double relative_;
  double absolute_;
  Numbers baseline_;  // An undisturbed rerun, so that no real difference counts as noise.
  Numbers noise_;
  int runs_ = 0;
};

}  // namespace twingrad::detail
