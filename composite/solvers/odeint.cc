#include "twingrad/composite/solvers/odeint.h"

#include <initializer_list>
#include <utility>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/solvers/loop.h"
#include "twingrad/composite/solvers/step_control.h"
#include "twingrad/kernels/table.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

using Weights = std::initializer_list<double>;

// The weighted sum of the first slopes.
Tensor blend(const TensorVector& slopes, Weights weights) {
  Tensor total;
  auto slope = slopes.begin();
  for (const double weight : weights) {
    if (weight != 0) add_term(total, weight == 1 ? *slope : *slope * weight);
    ++slope;
  }
  return total;
}

// One step of an explicit Runge-Kutta method, stage by stage.
class Stages {
 public:
  Stages(const Function& f, Tensor y, Tensor t, Tensor h)
      : f_(f), y_(std::move(y)), t_(std::move(t)), h_(std::move(h)) {
    add_slope(t_, y_);
  }

  Tensor change(Weights weights) const { return h_ * blend(slopes_, weights); }

  // Returns the y at which it has taken the slope.
  Tensor add(double share, Weights weights) {
    Tensor y = y_ + change(weights);
    add_slope(t_ + share * h_, y);
    return y;
  }

 private:
  void add_slope(const Tensor& t, const Tensor& y) {
    const CallScope scope("odeint");
    require_like("the result of f", slopes_.emplace_back(only_output(f_({t, y}))), y.shape(),
                 y.dtype());
  }

  const Function& f_;
  Tensor y_;
  Tensor t_;
  Tensor h_;
  TensorVector slopes_;
};

Tensor runge_kutta(const Function& f, const Tensor& y, const Tensor& t, const Tensor& h) {
  Stages stages(f, y, t, h);
  stages.add(0.5, {0.5});
  stages.add(0.5, {0, 0.5});
  stages.add(1, {0, 0, 1});
  return y + stages.change({1, 2, 2, 1}) / 6;
}

// The next y and its error, by the coefficients of Dormand and Prince (1980).
TensorVector dormand_prince(const Function& f, const Tensor& y, const Tensor& t, const Tensor& h) {
  Stages stages(f, y, t, h);
  stages.add(1.0 / 5, {1.0 / 5});
  stages.add(3.0 / 10, {3.0 / 40, 9.0 / 40});
  stages.add(4.0 / 5, {44.0 / 45, -56.0 / 15, 32.0 / 9});
  stages.add(8.0 / 9, {19372.0 / 6561, -25360.0 / 2187, 64448.0 / 6561, -212.0 / 729});
  stages.add(1, {9017.0 / 3168, -355.0 / 33, 46732.0 / 5247, 49.0 / 176, -5103.0 / 18656});
  const Tensor next =
      stages.add(1, {35.0 / 384, 0, 500.0 / 1113, 125.0 / 192, -2187.0 / 6784, 11.0 / 84});
  return {next, stages.change({71.0 / 57600, 0, -71.0 / 16695, 71.0 / 1920, -17253.0 / 339200,
                               22.0 / 525, -1.0 / 40})};
}

// The start and the size of each step between the `shares` of an interval, in the precision of y.
TensorVector steps_at(const Tensor& shares, const Tensor& from, const Tensor& span,
                      const Tensor& y) {
  const Tensor starts = slice(shares, 0, 0, -1);
  const DType dtype = real_type(y.dtype());
  return {cast(from + span * starts, dtype),
          cast(span * (slice(shares, 0, 1, shares.numel()) - starts), dtype)};
}

Tensor by_fixed_steps(const Function& f, const Tensor& y0, const Tensor& starts,
                      const Tensor& spans, const OdeOptions& options) {
  const auto step = [&](const Tensor& y, const Tensor& t, const Tensor& h) {
    return runge_kutta(f, y, t, h);
  };
  const auto interval = [&](const Tensor& y, const Tensor& from, const Tensor& span) {
    const DType dtype = real_type(y.dtype());
    const Tensor shares = linspace(0, 1, options.steps + 1, {kFloat64, y.device()});
    const Tensor next = options.steps == 1 ? step(y, cast(from, dtype), cast(span, dtype))
                                           : scan(step, {y}, steps_at(shares, from, span, y),
                                                  {.checkpoint = options.checkpoint})
                                                 .last[0];
    return std::pair(next, next);
  };
  const Closure closure =
      closure_without_draws(interval, {y0, select(starts, 0, 0), select(spans, 0, 0)});
  return run_closure(closure, {y0}, {starts, spans}, starts.numel(), {})[1];
}

Tensor by_adaptive_steps(const Function& f, const Tensor& y0, const Tensor& times,
                         const Tensor& spans, const OdeOptions& options) {
  const Tensor t0 = cast(select(times, 0, 0), real_type(y0.dtype()));
  const TensorVector examples{y0, t0, zeros_like(t0)};
  // f is recorded alone, so that all the stages share what it captures.
  const Closure slope = closure_without_draws(f, {t0, y0});
  const auto whole_step = [&](const TensorVector& all) {
    const auto stage = [&](const TensorVector& at) {
      return (*slope.body)(at + part_of(all, 3, all.size()));
    };
    return dormand_prince(stage, all[0], all[1], all[2]);
  };
  Closure step = slope;
  step.body = slope.body->derived({"Dormand-Prince"}, whole_step,
                                  [&] { return examples + slope.captured; });
  const std::vector<std::vector<double>> shares = find_steps(step, *slope.body, y0, times, options);
  step.body = step.body->derived(
      {"without error"}, [&](const TensorVector& all) { return (*step.body)(all)[0]; },
      [&] { return examples + step.captured; });
  TensorVector path;
  for (int64_t k = 0; k < std::ssize(shares); ++k) {
    const TensorVector steps = steps_at(tensor(shares[k], {.device = y0.device()}),
                                        select(times, 0, k), select(spans, 0, k), y0);
    path.push_back(run_closure(step, {k == 0 ? y0 : path.back()}, steps, steps[0].numel(),
                               {.checkpoint = options.checkpoint})[0]);
  }
  return stack(path);
}

}  // namespace

Tensor odeint(const Function& f, const Tensor& y0, const Tensor& times, const OdeOptions& options) {
  const CallScope scope("odeint");
  require_dtype(y0.dtype(), kComputeInexact);
  require_dtype(times.dtype(), kReals);
  if (times.dim() != 1 || times.numel() == 0)
    fail(ErrorCode::kShape, "the times must be a vector that is not empty, got shape ",
         times.shape());
  if (options.steps < 1 || !(options.rtol.value_or(1) > 0) || !(options.atol.value_or(0) >= 0))
    fail(ErrorCode::kInvalidArgument, "steps must be 1 or more, rtol positive, and atol 0 or more");
  const Tensor first = unsqueeze(y0, 0);
  if (times.numel() == 1 || y0.numel() == 0)
    return clone(broadcast_to(first, joined({times.numel()}, y0.shape())));
  const Tensor wide = cast(times, kFloat64);
  const Tensor starts = slice(wide, 0, 0, -1);
  const Tensor spans = slice(wide, 0, 1, wide.numel()) - starts;
  return cat({first, options.method == OdeMethod::kRungeKutta4
                         ? by_fixed_steps(f, y0, starts, spans, options)
                         : by_adaptive_steps(f, y0, wide, spans, options)});
}

}  // namespace twingrad
