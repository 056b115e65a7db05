#include "twingrad/train/optim/schedule.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numbers>
#include <utility>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/core/fail.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

void require_steps(int64_t steps, int64_t least) {
  if (steps < least)
    fail(ErrorCode::kInvalidArgument, "needs ", least, " or more steps, got ", steps);
}

double share(int64_t step, int64_t steps) {
  return static_cast<double>(step) / static_cast<double>(steps);
}

}  // namespace

LRCurve step_lr(int64_t step_size, const StepLROptions& options) {
  const CallScope scope("step_lr");
  require_steps(step_size, 1);
  require_nonnegative("gamma", options.gamma);
  return [=](double base, int64_t step) {
    const int64_t drops = step / step_size;
    return base * std::pow(options.gamma, drops);
  };
}

LRCurve cosine_lr(int64_t steps, const CosineLROptions& options) {
  const CallScope scope("cosine_lr");
  require_steps(steps, 1);
  require_nonnegative("eta_min", options.eta_min);
  return [=](double base, int64_t step) {
    return std::lerp(options.eta_min, base,
                     (1 + std::cos(std::numbers::pi * share(step, steps))) / 2);
  };
}

LRCurve warmup_lr(int64_t steps, LRCurve then, const WarmupLROptions& options) {
  const CallScope scope("warmup_lr");
  require_steps(steps, 0);
  require_nonnegative("start_factor", options.start_factor);
  return [steps, options, then = std::move(then)](double base, int64_t step) {
    if (step < steps) return base * std::lerp(options.start_factor, 1.0, share(step, steps));
    return then ? then(base, step - steps) : base;
  };
}

LRSchedule::LRSchedule(Optimizer& optimizer, LRCurve curve)
    : optimizer_(&optimizer), curve_(std::move(curve)) {
  const CallScope scope("LRSchedule");
  if (!curve_) fail(ErrorCode::kInvalidArgument, "the curve is empty");
  move_to(0);
}

void LRSchedule::step() {
  const CallScope scope("step");
  refuse_in_capture(kStepOutside);
  move_to(steps_ + 1);
}

LRSchedule::Rate LRSchedule::rate_of(std::size_t group) const {
  const Rate& scheduled = optimizer_->scheduled_[group];
  const double lr = optimizer_->lr(group);
  return lr == 0 && scheduled.zeros > 0 ? scheduled : Rate{lr};
}

LRSchedule::Rate LRSchedule::rate_at(double base, int64_t step) const {
  const double rate = curve_(base, step);
  require_nonnegative("the curve's rate", rate);
  return rate == 0 && base != 0 ? Rate{base, 1} : Rate{rate};
}

std::vector<double> LRSchedule::current_bases() const {
  std::vector<double> bases = bases_;
  while (bases.size() < optimizer_->group_count()) bases.push_back(rate_of(bases.size()).value);
  return bases;
}

void LRSchedule::move_to(int64_t step) {
  std::vector<double> bases = current_bases();
  std::vector<Rate> rates;
  for (std::size_t group = 0; group < bases.size(); ++group) {
    double& base = bases[group];
    const Rate found = rate_of(group);
    const Rate left = group < bases_.size() ? rate_at(base, steps_) : Rate{found.value};
    // A rate that was set while this curve was at 0 tells nothing of the base, and nor does a 0.
    const bool comparable = found.zeros >= left.zeros;
    const bool paused = comparable && found.value == 0 && left.value != 0;
    if (comparable && found.value != 0) {
      base = left.value != 0 ? base * (found.value / left.value)
                             : found.value / rate_at(1, steps_).value;
    }
    rates.push_back(rate_at(paused ? 0 : base, step));
    if (comparable) rates.back().zeros += found.zeros - left.zeros;
  }
  for (std::size_t group = 0; group < rates.size(); ++group) {
    optimizer_->set_lr(rates[group].zeros > 0 ? 0 : rates[group].value, group);
    optimizer_->scheduled_[group] = rates[group];
  }
  bases_.swap(bases);
  steps_ = step;
}

// The rates are restored here too, or a load without the optimizer would look like a `set_lr`.
void LRSchedule::exchange(StateExchange& state) {
  state.kind("LRSchedule");
  state.count("step", steps_);
  const auto bases = std::make_shared<std::vector<double>>(current_bases());
  state.constant("groups", std::ssize(*bases), "groups");
  for (std::size_t k = 0; k < bases->size(); ++k) {
    state.number(text("base_lr.", k), (*bases)[k]);
    const auto rate = std::make_shared<double>(optimizer_->lr(k));
    require_nonnegative("the schedule's rate", state.number(text("lr.", k), *rate));
    const auto scheduled = std::make_shared<Rate>(state.is_loading() ? Rate() : rate_of(k));
    if (const std::string zeros = text("zeros.", k); state.has(zeros, scheduled->zeros > 0)) {
      state.count(zeros, scheduled->zeros);
      require_nonnegative("the schedule's rate",
                          state.number(text("lr_without_zeros.", k), scheduled->value));
    }
    state.on_commit([this, rate, scheduled, k] {
      optimizer_->set_lr(*rate, k);
      optimizer_->scheduled_[k] = *scheduled;
    });
  }
  state.on_commit([this, bases] { bases_.swap(*bases); });
}

}  // namespace twingrad
