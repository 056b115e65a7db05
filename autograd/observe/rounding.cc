#include "twingrad/autograd/observe/rounding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/core/philox.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

// One run may happen to leave an element almost unchanged; all of these hardly will.
constexpr int kRuns = 6;

// A disturbance replaces this many bits beyond rounding, and a tolerance is this multiple of the
// noise. The half types have few bits to spare, and round only once in each op.
int extra_bits(DType precision) { return is_half(precision) ? 1 : 3; }
double safety_factor(DType precision) { return is_half(precision) ? 4 : 8; }

double largest_finite(DType dtype) {
  if (dtype == kFloat16) return 65504;
  return real_type(dtype) == kFloat64 ? std::numeric_limits<double>::max()
                                      : std::numeric_limits<float>::max();
}

// The low bits become a hash of the others. Zeros, infinities and NaN stay.
template <class Word>
void replace_low_bits(const Array& array, int count, std::uint64_t seed, bool short_values_too) {
  const auto low = [](int bits) { return static_cast<Word>((std::uint64_t{1} << bits) - 1); };
  const int fraction = fraction_bits(array.dtype());
  const Word replaced = low(count);
  const Word tail = low(std::max(count, 2 * fraction / 5));
  const Word magnitude = low(8 * sizeof(Word) - 1);
  const auto infinity = static_cast<Word>(magnitude & ~low(fraction));
  Word* const words = array.data<Word>();
  for (std::int64_t i = 0; i < array.numel() * (is_complex(array.dtype()) ? 2 : 1); ++i) {
    if ((words[i] & magnitude) == 0 || (words[i] & magnitude) >= infinity) continue;
    if (!short_values_too && (words[i] & tail) == 0) continue;
    const auto kept = static_cast<Word>(words[i] & ~replaced);
    words[i] = static_cast<Word>(kept | (philox(seed, kept).low & replaced));
  }
}

// Whether every element has at most 8 significant bits, as counts and most literals do.
bool is_short(const Tensor& x) {
  if (!x.defined() || !is_differentiable(x.dtype())) return true;
  const Numbers numbers = numbers_of(x);
  return std::all_of(numbers.begin(), numbers.end(),
                     [](double number) { return std::bit_cast<std::uint64_t>(number) << 19 == 0; });
}

}  // namespace

Numbers numbers_of(const Tensor& x) {
  const CallScope scope("to_vector");
  const Observer::Pause unseen;
  if (!is_complex(x.dtype())) return x.to_vector<double>();
  Numbers numbers;
  for (const std::complex<double> z : x.to_vector<std::complex<double>>()) {
    numbers.insert(numbers.end(), {z.real(), z.imag()});
  }
  return numbers;
}

Tensor tensor_of(const Numbers& numbers, const Tensor& like) {
  const Observer::Pause unseen;
  return from_host(numbers.data(), widest_type(like.dtype()), like.shape(),
                   {like.dtype(), like.device()});
}

Tensor Disturbance::copy_of(const Tensor& x) const {
  if (!x.defined() || !is_differentiable(x.dtype()) || array_of(x).is_weak() ||
      seed_ == kUndisturbed)
    return x;
  const Pause unseen;
  Tensor copy = clone(x.detach());
  disturb(array_of(copy), 0, false);
  return copy;
}

void Disturbance::observe(const Call& call) {
  const bool is_step = call.op.primitive.backward == zero_gradient;
  if (seed_ == kUndisturbed) return;
  if (call.op.has(kSaturating) && textbook_) add_textbook_cancellation(call);
  if (call.composed || call.op.primitive.view != nullptr || call.op.has(kExact) || is_step) return;
  const bool may_round = !std::all_of(call.inputs.begin(), call.inputs.end(), is_short);
  for (const Tensor& y : call.outputs) {
    if (y.defined() && is_differentiable(y.dtype())) disturb(array_of(y), ++calls_, may_round);
  }
}

// Such a slope is a difference of terms near 1, and so is off by a rounding of the cotangent.
void Disturbance::add_textbook_cancellation(const Call& call) {
  const Array& dx = array_of(call.outputs[0]);
  if (dx.dtype() != kFloat64 || !dx.is_contiguous() || call.inputs[0].shape() != dx.shape()) return;
  const Numbers g = numbers_of(call.inputs[0]);
  const Array host = transferred(dx, Device::cpu());
  for (std::size_t i = 0; i < g.size(); ++i) {
    host.data<double>()[i] +=
        g[i] * epsilon(precision_) * (unit_interval(philox(seed_, i).low) - 0.5);
  }
  if (!dx.device().is_cpu()) transfer(host, dx);
}

// `precision_` is the coarsest that any variable passes through. A coarser array is a constant,
// whose rounding is the same in every evaluation.
void Disturbance::disturb(const Array& array, std::uint64_t salt, bool short_values_too) const {
  const DType dtype = array.dtype();
  if (fraction_bits(dtype) < fraction_bits(precision_)) return;
  const int count = fraction_bits(dtype) - fraction_bits(precision_) + extra_bits(precision_);
  const auto replace = is_half(dtype)                 ? replace_low_bits<std::uint16_t>
                       : real_type(dtype) == kFloat32 ? replace_low_bits<std::uint32_t>
                                                      : replace_low_bits<std::uint64_t>;
  const Array host = transferred(array, Device::cpu());
  replace(host, count, seed_ + (salt << 16), short_values_too);
  if (!array.device().is_cpu()) transfer(host, array);
}

bool Tolerance::refine() {
  if (runs_ == kRuns) return false;
  if (runs_ == 0) baseline_ = rerun_(Disturbance(precision_, Disturbance::kUndisturbed, false));
  const Numbers disturbed = rerun_(Disturbance(precision_, ++runs_, textbook_));
  for (std::size_t i = 0; i < std::min({noise_.size(), baseline_.size(), disturbed.size()}); ++i) {
    const double change = std::abs(disturbed[i] - baseline_[i]);
    if (std::isfinite(change)) noise_[i] = std::max(noise_[i], change);
  }
  return true;
}

double Tolerance::at(std::size_t i) const {
  const double underflow = smallest_normal(precision_) * (precision_ == kFloat16 ? 0x1p-7 : 1);
  const double rounding = epsilon(precision_) * std::abs(reference_[i]);
  return safety_factor(precision_) * (noise_[i] + rounding) + underflow +
         rtol_ * std::abs(reference_[i]) + atol_;
}

double Tolerance::relative_error(const Numbers& values) const {
  const double disturbance = std::ldexp(epsilon(precision_), extra_bits(precision_));
  double error = 0;
  double size = smallest_normal(precision_);
  for (std::size_t i = 0; i < values.size(); ++i) {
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
