#include "twingrad/autograd/observe/disturbance.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "twingrad/autograd/observe/rounding.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/core/philox.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

// Replaces number i of a contiguous array by `f(i, number)`, unless that leaves the range.
template <class F>
void rewrite(const Array& array, const F& f) {
  const OwnGradMode no_grad(false);
  const Array host = transferred(array_of(widened(make_tensor(array))), Device::cpu());
  const auto count = static_cast<std::size_t>(host.numel()) * (is_complex(host.dtype()) ? 2 : 1);
  const auto change = [f, count, limit = largest_finite(array.dtype())]<class T>(T* numbers) {
    for (std::size_t i = 0; i < count; ++i) {
      const double changed = f(i, numbers[i]);
      numbers[i] = std::abs(changed) <= limit ? static_cast<T>(changed) : numbers[i];
    }
  };
  if (real_type(host.dtype()) == kFloat64) {
    change(host.data<double>());
  } else {
    change(host.data<float>());
  }
  if (host.storage_id() != array.storage_id())
    transfer(array_of(cast(make_tensor(host), array.dtype())), array);
}

// Of either sign, and 0.5 to 1 in size. One multiplication mixes the bits of a value well enough.
double draw_for(double value, std::uint64_t salt) {
  const std::uint64_t key = std::bit_cast<std::uint64_t>(value) ^ salt;
  const std::uint64_t bits = (key ^ key >> 32) * 0x9E3779B97F4A7C15;
  constexpr std::uint64_t kSign = std::uint64_t{1} << 63;
  return std::bit_cast<double>((bits & kSign) | std::bit_cast<std::uint64_t>(0.5) |
                               bits << 1 >> 12);
}

// Positions in a row need a second one.
double draw_at(std::size_t i, std::uint64_t salt) {
  return draw_for(std::bit_cast<double>((i ^ salt) * 0xBF58476D1CE4E5B9), salt);
}

bool fits_fraction(double x, int bits) {
  return std::bit_cast<std::uint64_t>(x) << (12 + bits) == 0;
}

// Whether every element has at most 8 significant bits, as counts and most literals do.
bool is_short(const Tensor& x) {
  const auto is_short_number = [](double number) { return fits_fraction(number, 7); };
  if (!can_vary(x) || x.numel() == 0) return true;
  // The first element mostly settles it.
  const Array& array = array_of(x);
  if (array.device().is_cpu() && !is_half(x.dtype()) &&
      !is_short_number(real_type(x.dtype()) == kFloat64 ? *array.data<double>()
                                                        : *array.data<float>()))
    return false;

  const Numbers numbers = numbers_of(x);
  return std::all_of(numbers.begin(), numbers.end(), is_short_number);
}

// The result of a summing op, with `change(x, position)` for each of its floating inputs.
template <class Change>
Numbers sums_with(const Call& call, const Change& change) {
  const OwnGradMode no_grad(false);
  Tensors inputs;
  for (const Tensor& x : call.inputs) inputs.push_back(can_vary(x) ? change(x, inputs.size()) : x);
  return numbers_of(
      run_kernel(call.op, borrow_all(inputs), call.attrs, call.outputs[0].device())[0]);
}

// How many terms each number of a summing op's result has. One entry stands for all.
Numbers term_counts(const Call& call) {
  const Tensor& x = call.inputs[0];
  const Fusing::Kind kind = call.op.primitive.fusing.kind;
  if (kind == Fusing::kProduct) return {static_cast<double>(x.size(-1))};
  if (kind == Fusing::kFold)
    return {static_cast<double>(x.numel()) / static_cast<double>(call.outputs[0].numel())};
  Numbers counts = sums_with(call, [](const Tensor& t, std::size_t) { return ones_like(t); });
  for (std::size_t i = 1; is_complex(x.dtype()) && i < counts.size(); i += 2)
    counts[i] = counts[i - 1];
  return counts;
}

}  // namespace

// The half types have few bits to spare, and round only once in each op.
double disturbance_size(DType precision) {
  return (is_half(precision) ? 0.75 : 3) * epsilon(precision);
}

std::uint64_t Disturbance::salt() const { return philox(noise_.seed, calls_).low; }

Tensor Disturbance::copy_of(const Tensor& x) const {
  if (!can_vary(x) || array_of(x).is_weak() || noise_.seed == 0) return x;
  const Pause unseen;
  Tensor copy = clone(x.detach());
  // Equal values in two inputs stay equal too, unless ties are to be broken.
  if (noise_.by_position) ++calls_;
  disturb(array_of(copy), noise_.by_position ? Reach::kAll : Reach::kLongValues);
  return copy;
}

void Disturbance::observe(const Call& call) {
  const bool is_step = call.op.primitive.backward == zero_gradient;
  if (noise_.seed == 0) return;
  ++calls_;
  const bool is_costly = call.op.primitive.cost == Cost::kCostly;
  if (call.op.has(kSaturating)
          ? noise_.formulas != Formulas::kOurs
          : noise_.formulas == Formulas::kOtherValues && is_costly && call.inputs.size() == 1)
    add_cancellation(call);
  if (call.composed || call.op.primitive.view != nullptr || call.op.has(kExact) || is_step) return;
  // tanh(20) is 1, and yet was rounded.
  const bool may_round = (noise_.formulas != Formulas::kOurs && is_costly) ||
                         !std::all_of(call.inputs.begin(), call.inputs.end(), is_short);
  if (call.op.has(kSumming) && noise_.summation != Summation::kOurs) add_summation_error(call);
  for (const Tensor& y : call.outputs) {
    if (can_vary(y)) disturb(array_of(y), may_round ? Reach::kNonzeros : Reach::kLongValues);
    ++calls_;
  }
}

// A textbook formula takes a difference of terms near 1, and may multiply it by x or x² until it is
// exactly 0. So it is off by a rounding of those, times the cotangent if it is a slope. The slope
// of a reduction such as `logsumexp` takes the difference of x and the rounded result.
void Disturbance::add_cancellation(const Call& call) const {
  constexpr double kSaturated = 8;
  const Array& y = array_of(call.outputs[0]);
  const bool is_slope = call.op.has(kBackward);
  const Tensor& argument = call.inputs[is_slope ? 1 : 0];
  if (!y.is_contiguous() || argument.shape() != y.shape() || !is_floating(y.dtype())) return;
  const Numbers x = numbers_of(argument);
  const double stored = noise_.gain * epsilon(noise_.precision) / 3;
  const double computed = noise_.gain * epsilon(compute_type(noise_.precision)) / 3;
  const std::uint64_t own = salt();
  if (!call.op.has(kElementwise)) {
    return rewrite(
        y, [&](std::size_t i, double dx) { return dx + dx * x[i] * stored * draw_at(i, own); });
  }
  const Numbers g = is_slope ? numbers_of(broadcast_to(call.inputs[0], y.shape())) : Numbers();
  rewrite(y, [&](std::size_t i, double result) {
    const double factor = std::min(std::abs(x[i]), kSaturated);
    const double size = is_slope ? g[i] * std::max(stored, computed * factor * factor)
                                 : computed * std::max(factor, 1.0);
    return result + size * draw_at(i, own);
  });
}

// Each addition errs in proportion to the sum so far. For terms of mixed sign, that is about the
// size of their sum with random signs. Terms of one sign add a bias, which all the sums share.
void Disturbance::add_summation_error(const Call& call) const {
  const Tensor& y = call.outputs[0];
  if (!can_vary(y) || y.numel() == 0) return;
  const double unit = epsilon(compute_type(noise_.precision));
  const auto error_for = [&](double terms) {
    const double in_worst_order =
        noise_.summation == Summation::kPlain ? std::min(terms, 4096.0) : terms;
    return unit * std::max(std::sqrt(terms) / 10, in_worst_order / 32);
  };
  const auto matters = [&, least = disturbance_size(noise_.precision)](double terms) {
    return error_for(terms) > least;
  };
  if (!matters(static_cast<double>(call.inputs[0].numel()))) return;
  const Numbers counts = term_counts(call);
  if (std::none_of(counts.begin(), counts.end(), matters)) return;

  const Numbers shuffled = sums_with(call, [&](const Tensor& x, std::size_t position) {
    if (position > 0) return x;
    Tensor copy = clone(x);
    rewrite(array_of(copy),
            [own = ~salt()](std::size_t i, double t) { return std::copysign(t, draw_at(i, own)); });
    return copy;
  });
  const double bias = 1.5 * draw_at(0, salt());
  rewrite(array_of(y), [&](std::size_t i, double sum) {
    const double terms = counts[counts.size() == 1 ? 0 : i];
    const double one_sided = std::fmin(std::abs(sum / shuffled[i]) / std::sqrt(terms), 1);
    return sum + noise_.gain * error_for(terms) * (shuffled[i] + bias * one_sided * sum);
  });
}

// `precision` is the coarsest that any variable passes through. A coarser array is a constant,
// whose rounding is the same in every evaluation.
void Disturbance::disturb(const Array& array, Reach reach) const {
  const int fraction = fraction_bits(noise_.precision);
  if (fraction_bits(array.dtype()) < fraction) return;
  const double relative = disturbance_size(noise_.precision);
  const double smallest = smallest_normal(noise_.precision);
  const auto disturb_by = [&](const auto& draw) {
    rewrite(array, [=, gain = noise_.gain, short_fraction = fraction - 2 * fraction / 5](
                       std::size_t i, double x) {
      // Below the normal range, rounding is absolute.
      double size = std::min(std::abs(x) / 2, relative * std::max(std::abs(x), smallest));
      if (reach == Reach::kLongValues) size = fits_fraction(x, short_fraction) ? 0 : size;
      if (reach == Reach::kAll && x == 0) size = relative * std::sqrt(smallest);
      return std::copysign(1.0, x) * (std::abs(x) + gain * size * draw(i, x));
    });
  };
  const std::uint64_t own = salt();
  if (noise_.by_position)
    return disturb_by([own](std::size_t i, double) { return draw_at(i, own); });
  if (!is_half(noise_.precision))
    return disturb_by([own](std::size_t, double x) { return draw_for(x, own); });
  // A half type has so few values that each comes many times in a long sum. So x and -x cancel, as
  // they do in truth, down to the rounding of the float32 in which they are added.
  disturb_by([own, finer = disturbance_size(kFloat32) / relative](std::size_t, double x) {
    return draw_for(std::abs(x), own) + finer * draw_for(x, ~own);
  });
}

}  // namespace twingrad::detail
