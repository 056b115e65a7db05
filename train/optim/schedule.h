// Learning rates that follow a curve:
//
//   LRSchedule schedule(adam, warmup_lr(100, cosine_lr(900)));
//   ...
//   adam.step();
//   schedule.step();
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "twingrad/train/optim/optimizer.h"

namespace twingrad {

/// The rate at a step, counted from 0, for a group whose own rate is `base`.
using LRCurve = std::function<double(double base, std::int64_t step)>;

struct StepLROptions {
  double gamma = 0.1;
};

struct CosineLROptions {
  double eta_min = 0;
};

struct WarmupLROptions {
  double start_factor = 1.0 / 3;
};

/// Multiplies the rate by gamma every `step_size` steps, as PyTorch's StepLR does.
LRCurve step_lr(std::int64_t step_size, const StepLROptions& options = {});
/// Half a cosine down to eta_min at step `steps`. Like CosineAnnealingLR, it then rises again.
LRCurve cosine_lr(std::int64_t steps, const CosineLROptions& options = {});
/// A line from start_factor times the rate up to all of it at step `steps`, as LinearLR is. From
/// there it follows `then` from that curve's step 0, or else stays.
LRCurve warmup_lr(std::int64_t steps, LRCurve then = {}, const WarmupLROptions& options = {});

class LRSchedule final : public Stateful {
 public:
  /// Takes the groups' present rates as their bases, and sets those of step 0. The optimizer must
  /// outlive this. A group that it gets later joins at the next step.
  LRSchedule(Optimizer& optimizer, LRCurve curve);

  /// Sets the rates of the next step. If something else has scaled a rate, such as `set_lr` or
  /// another schedule, its base is scaled too. So the factors of chained schedules multiply, also
  /// through a rate of 0.
  void step();
  std::int64_t steps() const { return steps_; }

  /// The step, the bases and the rates. The curve is code, so a resumed run must give the same one.
  void exchange(StateExchange& state) override;

 private:
  using Rate = Optimizer::Rate;

  Rate rate_of(std::size_t group) const;
  Rate rate_at(double base, std::int64_t step) const;
  std::vector<double> current_bases() const;
  void move_to(std::int64_t step);

  Optimizer* optimizer_;
  LRCurve curve_;
  std::vector<double> bases_;
  std::int64_t steps_ = 0;
};

}  // namespace twingrad
