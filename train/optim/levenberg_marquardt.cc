// The damping follows Nielsen's rule (1999). A step is bent by the curvature that its first trial
// shows, and refused if that is strong. Such geodesic acceleration (Transtrum and Sethna, 2012)
// follows narrow valleys, and keeps a parameter from leaping to where it has no effect.
#include "twingrad/train/optim/levenberg_marquardt.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/grad.h"
#include "twingrad/autograd/modes.h"
#include "twingrad/autograd/transforms/jacobian.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/linalg.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"
#include "twingrad/train/optim/flat_parameters.h"
#include "twingrad/train/optim/gradients.h"
#include "twingrad/train/parameters.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// Beside curvatures of up to 1.
constexpr double kLeastDamping = 1e-30;
// As a share of the step; it is Transtrum and Sethna's bound of 3/4 on the acceleration.
constexpr double kMostBend = 0.75 / 4;

void require_valid(const LevenbergMarquardtOptions& options) {
  require_nonnegative("lr", options.lr);
  require_nonnegative("tolerance_change", options.tolerance_change);
  if (options.max_iter < 1 || !(options.damping > 0 && std::isfinite(options.damping)))
    fail(ErrorCode::kInvalidArgument, "max_iter must be 1 or more, and damping positive");
}

// The residuals at the parameters' present values.
struct Fit {
  explicit Fit(const LevenbergMarquardt::Closure& closure) {
    const GradModeGuard recording(true);
    const Tensor given = [&] {
      const CallbackScope scope;
      return closure();
    }();
    require_dtype(given.dtype(), kInexact);
    if (!on_tape(given))
      fail(ErrorCode::kNoGradient, "the residuals depend on no parameter that requires gradients");
    recorded = flatten(is_complex(given.dtype()) ? stack({real(given), imag(given)}) : given);
    residuals = cast(as_constant(recorded), kFloat64);
    length = norm(residuals).item<double>();
  }

  /// At other values. The residuals are NaN where a solver in the closure finds no answer.
  Fit trial(const LevenbergMarquardt::Closure& closure) const {
    Fit there = *this;
    try {
      there = Fit(closure);
    } catch (const Error& error) {
      if (!is_out_of_reach(error)) throw;
      std::tie(there.residuals, there.length) = std::pair(residuals * NAN, NAN);
    }
    require_like("each result of the closure", there.residuals, residuals.shape(), kFloat64);
    return there;
  }

  Tensor recorded;
  Tensor residuals;
  double length;
};

// The d that minimize |r + J d|² + damping |d|², from the smaller of JᵀJ and J Jᵀ.
class DampedSteps {
 public:
  explicit DampedSteps(Tensor jacobian)
      : jacobian_(std::move(jacobian)),
        is_tall_(jacobian_.size(0) >= jacobian_.size(1)),
        gram_(is_tall_ ? matmul(transposed(jacobian_), jacobian_)
                       : matmul(jacobian_, transposed(jacobian_))) {}

  /// False if the damping is lost in the rounding of a singular matrix.
  bool damp(double damping) {
    try {
      factor_ = cholesky(gram_ + damping * eye(gram_.size(0), {kFloat64, gram_.device()}));
      return true;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kSingular) throw;
      return false;
    }
  }

  Tensor against(const Tensor& r) const {
    const Tensor b = unsqueeze(is_tall_ ? matmul(r, jacobian_) : r, 1);
    const Tensor x = -flatten(
        solve_triangular(transposed(factor_), solve_triangular(factor_, b, {}), {.upper = true}));
    return is_tall_ ? x : matmul(x, jacobian_);
  }

  /// Of the residuals and of their squares, if they were linear.
  Tensor change_along(const Tensor& step) const { return matmul(jacobian_, step); }
  double fall_along(const Tensor& step, const Tensor& r) const {
    const Tensor change = change_along(step);
    return -inner_product(change, 2 * r + change);
  }

 private:
  Tensor jacobian_;
  bool is_tall_;
  Tensor gram_;
  Tensor factor_;
};

}  // namespace

LevenbergMarquardt::LevenbergMarquardt(const TensorList& parameters,
                                       const LevenbergMarquardtOptions& options)
    : options_(options) {
  const CallScope scope("LevenbergMarquardt");
  require_valid(options);
  add_parameters(parameters);
}

// For each parameter, what brings its column of the Jacobian to a length of 1 at most.
Tensor LevenbergMarquardt::units_for(const Tensor& jacobian) {
  const Tensor now = norm(jacobian, 2, 0);
  if (!std::isfinite(largest_size(now)))
    fail(ErrorCode::kAnomaly, "the Jacobian of the residuals is not finite");
  lengths_ = lengths_.defined() && damping_ > 0 ? maximum(lengths_.to(now.device()) / 2, now) : now;
  const Tensor lengths = options_.scale_parameters.value_or(jacobian.size(0) >= jacobian.size(1))
                             ? lengths_
                             : full_like(now, largest_size(lengths_));
  return where(lengths > 0, reciprocal(lengths), 0);
}

// The residuals are scaled to length 1, so each fall below is a share of the loss.
StepResult LevenbergMarquardt::step(const Closure& closure) {
  const CallScope scope("step");
  const NoGradGuard no_grad;
  const LevenbergMarquardtOptions o = options_;
  require_valid(o);
  const FlatParameters flat(parameters());
  // This pass frees the tape. A closure that reuses a result from an earlier call, which would not
  // follow the parameters, then gets the tape's error.
  const Tensor first = Fit(closure).recorded;
  std::vector<Tensor> moving = parameters();
  std::erase_if(moving, [](const Tensor& x) { return !x.requires_grad(); });
  grad(first, moving, {.grad_outputs = {zeros_like(first)}, .allow_unused = true});
  Fit here(closure);
  if (!std::isfinite(here.length))
    fail(ErrorCode::kAnomaly, "the residuals are not finite at the start");
  StepResult result{.evaluations = 2, .converged = here.length == 0};
  const double least_fall = std::max(o.tolerance_change, 4 * epsilon(here.recorded.dtype()));
  for (; !result.converged && result.iterations < o.max_iter; ++result.iterations) {
    const Tensor position = flat.position();
    const Tensor jacobian = FlatParameters::joined(
        jacobian_blocks({here.recorded}, parameters(), false)[0], here.recorded.shape());
    const Tensor units = units_for(jacobian);
    DampedSteps steps(jacobian * units);
    const Tensor r = here.residuals / here.length;
    const auto fit_after = [&](const Tensor& step) {
      flat.move_to(position + step * here.length * units);
      ++result.evaluations;
      return here.trial(closure);
    };
    double damping = damping_ > 0 ? damping_ : o.damping;
    absl::Cleanup go_back = [&] { flat.move_to(position); };
    for (double growth = 2;; damping *= std::exchange(growth, 2 * growth)) {
      if (!steps.damp(damping)) continue;
      // Until a step has failed, a small fall may be no more than the damping's doing.
      while (growth == 2 && damping > kLeastDamping &&
             steps.fall_along(steps.against(r), r) <= least_fall && steps.damp(damping / 1000))
        damping /= 1000;
      const Tensor step = steps.against(r) * o.lr;
      const double promised = steps.fall_along(step, r);
      result.converged = !(promised > least_fall);
      Fit there = fit_after(step);
      if (!result.converged) {
        const Tensor bend =
            steps.against(there.residuals / here.length - r - steps.change_along(step));
        if (!(inner_product(bend, bend) <= kMostBend * kMostBend * inner_product(step, step)))
          continue;
        there = fit_after(step + bend);
      }
      const double fall = 1 - std::pow(there.length / here.length, 2);
      // The last step is too small for the loss to judge, and yet gains digits.
      if (fall > (result.converged ? -least_fall : 0)) {
        std::move(go_back).Cancel();
        here = std::move(there);
        result.converged = result.converged || here.length == 0;
        damping *= std::max(1.0 / 3, 1 - std::pow(2 * fall / promised - 1, 3));
        break;
      }
      if (result.converged) break;
    }
    damping_ = result.converged ? 0 : std::max(damping, kLeastDamping);
  }
  result.loss = here.length * here.length;
  return result;
}

void LevenbergMarquardt::step() {
  const CallScope scope("step");
  fail(ErrorCode::kInvalidArgument,
       "LevenbergMarquardt needs a closure that returns the residuals");
}

void LevenbergMarquardt::exchange(StateExchange& state) {
  state.kind("LevenbergMarquardt");
  Optimizer::exchange(state);
  state.number("lr", options_.lr);
  state.count("max_iter", options_.max_iter, std::numeric_limits<int64_t>::max());
  state.number("tolerance_change", options_.tolerance_change);
  state.number("damping", options_.damping);
  std::optional<bool> scales;
  if (state.has("scale_parameters", options_.scale_parameters.has_value()))
    scales = state.length("scale_parameters", options_.scale_parameters == true ? 1 : 0, 1) == 1;
  const double damping = state.number("state.damping", damping_);
  require_nonnegative("the damping", damping);
  const Tensor lengths = damping > 0 ? state.fresh("state.lengths", lengths_,
                                                   {FlatParameters(parameters()).size()}, kFloat64)
                                     : Tensor();
  state.on_commit([this, scales, lengths] {
    std::tie(options_.scale_parameters, lengths_) = std::pair(scales, lengths);
  });
}

}  // namespace twingrad
