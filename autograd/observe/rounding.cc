#include "twingrad/autograd/observe/rounding.h"

#include <algorithm>
#include <limits>

#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

// One run may happen to leave an element almost unchanged; all of these hardly will. As many again
// follow for the worst orders of summation.
constexpr int kRuns = 6;

// For a large result, the first runs keep the fused kernels, which mostly is enough.
constexpr int kFusedRuns = 4;

// It leaves a disturbance for float32 a thousand times the rounding of float64.
constexpr double kTinyGain = 0x1p-19;

double largest_size(std::span<const double> numbers) {
  double largest = 0;
  for (const double x : numbers)
    largest = std::isfinite(x) ? std::max(largest, std::abs(x)) : largest;
  return largest;
}

}  // namespace

void append_numbers(const Tensor& x, Numbers& numbers) {
  const CallScope scope("to_vector");
  const Observer::Pause unseen;
  const OwnGradMode no_grad(false);
  const Tensor dense = contiguous(is_differentiable(x.dtype()) ? widened(x) : cast(x, kFloat64));
  const Array host = transferred(array_of(dense), Device::cpu());
  const auto count = static_cast<std::size_t>(x.numel()) * (is_complex(x.dtype()) ? 2 : 1);
  if (real_type(host.dtype()) == kFloat64) {
    numbers.insert(numbers.end(), host.data<double>(), host.data<double>() + count);
  } else {
    numbers.insert(numbers.end(), host.data<float>(), host.data<float>() + count);
  }
}

Numbers numbers_of(const Tensor& x) {
  Numbers numbers;
  numbers.reserve(x.numel());
  append_numbers(x, numbers);
  return numbers;
}

Tensor tensor_of(const double* numbers, const Tensor& like) {
  const Observer::Pause unseen;
  return from_host(numbers, widest_type(like.dtype()), like.shape(), {like.dtype(), like.device()});
}

double typical_size(std::span<const double> numbers) {
  const double largest = largest_size(numbers);
  if (largest == 0) return 0;
  double squares = 0;
  for (const double x : numbers) squares += std::isfinite(x) ? (x / largest) * (x / largest) : 0;
  return largest * std::sqrt(squares / static_cast<double>(numbers.size()));
}

double hidden_cancellation(std::span<const double> result, DType precision) {
  return std::max(4 * epsilon(precision), 512 * epsilon(compute_type(precision))) *
             typical_size(result) +
         epsilon(precision) * largest_size(result);
}

Tolerance::Tolerance(const Numbers& reference, DType precision, Rerun rerun, Allowances allowances)
    : reference_(reference),
      precision_(precision),
      rerun_(rerun),
      allowances_(allowances),
      safety_(is_half(precision) ? 4 : 8),
      relative_(safety_ * epsilon(precision)),
      absolute_(smallest_normal(precision) * (precision == kFloat16 ? 0x1p-7 : 1)),
      noise_(reference.size()) {}

bool Tolerance::refine() {
  if (runs_ == (allowances_.any_order ? 2 : 1) * kRuns) return false;
  const bool is_tiny = allowances_.from_float64;
  if (runs_ == 0 && !is_tiny) baseline_ = rerun_(Disturbance({.precision = precision_}));
  const Numbers& baseline = is_tiny ? reference_ : baseline_;
  const Summation any_order = runs_ < kRuns ? Summation::kPlain : Summation::kWorst;
  const Noise noise{.precision = precision_,
                    .seed = static_cast<std::uint64_t>(++runs_),
                    .gain = is_tiny ? kTinyGain : 1,
                    .summation = allowances_.any_order ? any_order : Summation::kOurs,
                    .formulas = allowances_.formulas,
                    .is_fused = runs_ <= kFusedRuns && is_costly()};
  const Numbers disturbed = rerun_(Disturbance(noise));
  const std::size_t count = std::min({noise_.size(), baseline.size(), disturbed.size()});
  for (std::size_t i = 0; i < count; ++i) {
    const double change = std::abs(disturbed[i] - baseline[i]) / noise.gain;
    if (std::isfinite(change)) noise_[i] = std::max(noise_[i], change);
  }
  return true;
}

bool Tolerance::has_tried_worst_order() const { return runs_ > kRuns; }

double Tolerance::relative_error(const Numbers& values, std::size_t begin, std::size_t end) const {
  const double disturbance = 2 * disturbance_size(precision_);
  double error = 0;
  double size = smallest_normal(precision_);
  for (std::size_t i = begin; i < end; ++i) {
    if (!std::isfinite(values[i] - reference_[i])) continue;
    error = std::max(error, std::abs(values[i] - reference_[i]));
    size = std::max({size, std::abs(reference_[i]), noise_[i] / disturbance});
  }
  return error / size;
}

bool Tolerance::rejects(std::size_t i, double value) const {
  const double expected = reference_[i];
  if (std::isfinite(value) && std::isfinite(expected)) return std::abs(value - expected) > at(i);
  if (!std::isfinite(value) && !std::isfinite(expected)) return false;
  // A finite number may stand against an infinity of its sign only at the very edge of the range.
  const double finite = std::isfinite(value) ? value : expected;
  return !(value * expected > 0) ||
         std::abs(finite) < largest_finite(precision_) * (1 - 16 * epsilon(precision_));
}

std::vector<std::size_t> Tolerance::outliers(const Numbers& values) {
  std::vector<std::size_t> found;
  for (std::size_t i = 0; i < values.size(); ++i) {
    if (rejects(i, values[i])) found.push_back(i);
  }
  while (!found.empty() && refine()) {
    std::erase_if(found, [&](std::size_t i) { return !rejects(i, values[i]); });
  }
  const auto excess = [&](std::size_t i) {
    const double ratio = std::abs(values[i] - reference_[i]) / at(i);
    return std::isnan(ratio) ? std::numeric_limits<double>::infinity() : ratio;
  };
  std::stable_sort(found.begin(), found.end(),
                   [&](std::size_t a, std::size_t b) { return excess(a) > excess(b); });
  return found;
}

}  // namespace twingrad::detail
