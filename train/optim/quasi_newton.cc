#include "twingrad/train/optim/quasi_newton.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "twingrad/autograd/modes.h"
#include "twingrad/composite/family.h"
#include "twingrad/train/optim/flat_parameters.h"
#include "twingrad/train/optim/gradients.h"
#include "twingrad/train/optim/line_search.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// A pair whose change of gradient is this near to perpendicular to its move would spoil the model.
// The bound is relative, so that a small loss still gets its updates.
constexpr double kLeastCosine = 1e-10;

// The closure as a function of the parameters' vector.
class Problem : public FlatParameters {
 public:
  Problem(const std::vector<Tensor>& parameters, const QuasiNewton::Closure& closure)
      : FlatParameters(parameters), parameters_(parameters), closure_(closure) {}

  // At the present position. The slope is left to the caller.
  LinePoint evaluate() {
    for (const Tensor& x : parameters_) x.zero_grad();
    const Tensor loss = [&] {
      const CallbackScope scope;
      const GradModeGuard recording(true);
      return closure_();
    }();
    ++evaluations;
    const auto has_gradient = [](const Tensor& x) { return live_grad(x).defined(); };
    if (std::none_of(parameters_.begin(), parameters_.end(), has_gradient)) {
      fail(ErrorCode::kNoGradient, "no parameter got a gradient; the closure must call backward()");
    }
    LinePoint point{.loss = loss.item<double>()};
    std::vector<Tensor> gradients = parameters_;
    for (Tensor& x : gradients) x = has_gradient(x) ? x.grad() : zeros_like(x);
    point.gradient = joined(gradients);
    point.noise = 4 * epsilon(loss.dtype()) * std::abs(point.loss);
    return point;
  }

  int64_t evaluations = 0;

 private:
  const std::vector<Tensor>& parameters_;
  const QuasiNewton::Closure& closure_;
};

// Steepest descent on the parameters' relative changes, of which the largest is a half.
Tensor proportional_descent(const Tensor& gradient, const Tensor& position) {
  const Tensor slopes = gradient * position;
  return slopes / (-2 * largest_size(slopes)) * position;
}

void require_finite(const LinePoint& point, const char* when) {
  if (std::isfinite(point.loss + largest_size(point.gradient))) return;
  fail(ErrorCode::kAnomaly, "the loss, ", point.loss, ", or its gradient is not finite ", when);
}

// The updates multiply gradients by gradients, which then shrink by many digits.
void require_usable_start(const LinePoint& point, double steepest_before) {
  require_finite(point, "at the start");
  const double steepest = std::max(steepest_before, largest_size(point.gradient));
  if (steepest == 0 || steepest > 1e-140) return;
  fail(ErrorCode::kAnomaly, "the gradient, ", steepest,
       " at most, is too small to square; scale the loss");
}

}  // namespace

QuasiNewton::Pair::Pair(Tensor moved, Tensor changed)
    : move(std::move(moved)), change(std::move(changed)), curvature(inner_product(move, change)) {}

void QuasiNewton::require_valid(const Settings& settings) {
  require_nonnegative("lr", settings.lr);
  require_nonnegative("tolerance_grad", settings.tolerance_grad);
  require_nonnegative("tolerance_change", settings.tolerance_change);
  if (settings.max_iter < 1 || settings.max_eval < 0)
    fail(ErrorCode::kInvalidArgument, "max_iter must be 1 or more, and max_eval 0 or more");
}

StepResult QuasiNewton::step(const Closure& closure) {
  const CallScope scope("step");
  const NoGradGuard no_grad;
  const Settings o = settings();
  const double max_eval =
      o.max_eval > 0 ? static_cast<double>(o.max_eval) : 1.25 * static_cast<double>(o.max_iter);
  Problem problem(parameters(), closure);
  const Tensor freedom = problem.freedom();
  Tensor position = problem.position();
  LinePoint here = problem.evaluate();
  require_usable_start(here, gradient_scale_);

  const auto is_flat = [&](const LinePoint& point) {
    const double steepest = largest_size(point.gradient);
    gradient_scale_ = std::clamp(steepest, gradient_scale_, 1.0);
    return steepest <= o.tolerance_grad * gradient_scale_;
  };
  // A parameter in large units has a small gradient, however far it is from its best. So before a
  // tolerance ends the call, one search tries to move each parameter in proportion to its size.
  StepResult result;
  bool in_proportion = false;
  const auto conclude = [&](bool seems_done) {
    in_proportion =
        seems_done && o.line_search && !in_proportion &&
        largest_size(here.gradient * position) > std::sqrt(o.tolerance_change) * loss_scale_;
    result.converged = seems_done && !in_proportion;
  };
  conclude(is_flat(here));
  while (!result.converged && result.iterations < o.max_iter &&
         (result.iterations == 0 || static_cast<double>(problem.evaluations) < max_eval)) {
    ++result.iterations;
    const Tensor direction = (in_proportion ? proportional_descent(here.gradient, position)
                                            : direction_from(here.gradient)) *
                             freedom;
    here.step = 0;
    here.slope = inner_product(here.gradient, direction);
    const auto along = [&](double length) {
      problem.move_to(add(position, direction, {length}));
      try {
        LinePoint point = problem.evaluate();
        point.step = length;
        point.slope = inner_product(point.gradient, direction);
        if (!o.line_search)
          require_finite(point, "after a step; use the line search or a smaller lr");
        return point;
      } catch (const Error& error) {
        problem.move_to(position);
        if (!o.line_search || !is_out_of_reach(error)) throw;
        return LinePoint{.step = length, .loss = NAN};
      } catch (...) {
        problem.move_to(position);
        throw;
      }
    };
    // With no history, nothing yet tells the scale of a step.
    const bool blind = (iterations_++ == 0 || (o.line_search && !is_informed())) && !in_proportion;
    const double length =
        o.lr * (blind ? std::min(1.0, 1 / sum(abs(here.gradient)).item<double>()) : 1);
    const double least_fall = o.tolerance_change * loss_scale_;
    const double least_move = o.tolerance_change * std::min(1.0, largest_size(position));
    // Nor does a short step or a small slope then mean that the minimum is near.
    const bool informed = is_informed();
    // One short step tells whether a fall that counts lies that way at all.
    const auto falls = [&] {
      const double enough = least_fall + here.noise;
      return enough == 0 ||
             along(std::min(1.0, -4 * enough / here.slope)).loss < here.loss - enough;
    };
    const LinePoint next =
        !(here.slope < (informed ? -least_fall : 0)) || (in_proportion && !falls()) ? here
        : o.line_search ? strong_wolfe(along, here, length, least_move / largest_size(direction))
                        : along(length);
    problem.move_to(add(position, direction, {next.step}));
    if (next.step == 0) {
      // A search that found nothing may have been misled by the history, so it tries without.
      const bool seems_done = in_proportion || !informed || std::abs(here.slope) <= least_fall;
      if (!seems_done) forget();
      conclude(seems_done);
      continue;
    }
    // The move is read back, because the parameters' dtype may have rounded it.
    const Tensor previous = std::exchange(position, problem.position());
    const Tensor move = position - previous;
    Pair pair(move, next.gradient - here.gradient);
    if (pair.curvature > kLeastCosine * std::sqrt(inner_product(move, move) *
                                                  inner_product(pair.change, pair.change)))
      remember(std::move(pair),
               in_proportion ? NAN : -next.step * inner_product(move, here.gradient),
               next.gradient);
    loss_scale_ = std::clamp(here.loss - next.loss, loss_scale_, 1.0);
    const double change = std::abs(next.loss - here.loss);
    const bool flat = is_flat(next);
    here = next;
    conclude(in_proportion
                 ? change < least_fall + here.noise
                 : flat || (informed && (largest_size(move) <= least_move || change < least_fall)));
  }
  result.loss = here.loss;
  result.evaluations = problem.evaluations;
  return result;
}

void QuasiNewton::step() {
  const CallScope scope("step");
  fail(ErrorCode::kInvalidArgument, "this optimizer needs a closure that evaluates the loss");
}

void QuasiNewton::exchange_progress(StateExchange& state) {
  const bool has_begun = state.count("iterations", iterations_) > 0;
  for (const auto& [name, scale] :
       {std::pair("gradient_scale", &gradient_scale_), std::pair("loss_scale", &loss_scale_)}) {
    // A run of format 1 used the tolerances unscaled.
    if (!state.has(name, true)) {
      state.on_commit([live = scale, has_begun] { *live = has_begun ? 1 : 0; });
    } else if (const double stored = state.number(name, *scale); !(stored >= 0 && stored <= 1)) {
      fail(ErrorCode::kInvalidArgument, "the ", name, " must be 0 to 1, got ", stored);
    }
  }
}

}  // namespace twingrad
