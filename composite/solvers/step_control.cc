// Steps that suit y need not suit its derivatives: at an equilibrium, any step is exact. So if the
// result goes on the tape, a *probe* runs along, and its error is held to the same tolerance. It is
// the tangent of y for a fixed random change of everything that requires gradients.
#include "twingrad/composite/solvers/step_control.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/graph/body_run.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {

namespace {

using std::int64_t;
using std::size_t;

Tensor random_change(const Tensor& x) {
  const Tensor sizes = abs(widened(x));
  const Tensor typical = mean(sizes);
  return cast(
      randn(x.shape(), {sizes.dtype(), x.device()}) * where(typical > 0, sizes + typical, 1),
      x.dtype());
}

class StepControl {
 public:
  StepControl(const Closure& step, const Tensor& y0, const OdeOptions& options,
              std::vector<size_t> varied, bool y_varies)
      : step_(step),
        options_(options),
        varied_(std::move(varied)),
        courses_(y_varies || !varied_.empty() ? 2 : 1) {
    const GeneratorGuard same_in_each_call{Generator(0)};
    const TensorOptions real{real_type(y0.dtype()), y0.device()};
    const double rtol = options.rtol.value_or(real_type(y0.dtype()) == kFloat64 ? 1e-9 : 1e-5);
    state_ = {y0, zeros({}, real)};
    if (courses_ == 2)
      state_ =
          state_ + TensorVector{y_varies ? random_change(y0) : zeros_like(y0), zeros({}, real)};
    fixed_ = TensorVector{full({}, rtol, real), full({}, options.atol.value_or(0), real),
                          full({}, options.atol ? 0 : rtol / 100, real)} +
             step.captured;
    for (const size_t i : varied_) fixed_.push_back(random_change(step.captured[i]));
    for (Tensor& x : fixed_) x = contiguous(x);
    const Body::Key key{courses_ == 2 ? "probed attempt" : "attempt",
                        {varied_.begin(), varied_.end()}};
    body_ = step.body->derived(
        key, [this](const TensorVector& all) { return attempt(all); },
        [&] { return arguments(0, 0); });
    run_.emplace(*body_, y0.device());
  }

  // A step is a power of 2^(1/4) as a share of its interval. So the steps stay the same for nearby
  // inputs, and the derivatives are those of the values that a user sees.
  std::vector<double> cross(double from, double to) {
    const double span = to - from;
    std::vector<double> shares{0};
    while (shares.back() < 1) {
      const double t = from + shares.back() * span;
      const double wanted =
          span == 0 ? 1 : std::exp2(std::floor(4 * std::log2(size_ / std::abs(span))) / 4);
      const double end = std::min(shares.back() + wanted, 1.0);
      const double h = (end - shares.back()) * span;
      if (++attempts_ > options_.max_steps)
        refuse(t, "max_steps was reached; the equation may be stiff");
      if (end < 1 && (t + h / 16 == t || end + wanted / 16 == end))
        refuse(t, "the step is lost in rounding; the solution may blow up, or not be finite");
      TensorVector found = (*run_)(arguments(t, h));
      const double error = found.back().item<double>();
      const double growth =
          std::isnan(error) ? 0.2 : std::clamp(0.9 * std::pow(error, -0.2), 0.2, 5.0);
      const bool is_good = error <= 1;
      // The last step of an interval may be shorter than it could be.
      size_ = is_good && end == 1 ? std::max(std::abs(h) * growth, std::isinf(size_) ? 0 : size_)
                                  : std::abs(h) * growth;
      if (span == 0) size_ = INFINITY;
      if (span == 0 && !is_good) refuse(t, "the solution is not finite");
      if (!is_good) continue;
      found.pop_back();
      state_ = std::move(found);
      shares.push_back(end);
    }
    return shares;
  }

 private:
  TensorVector arguments(double t, double h) const {
    const TensorOptions real{state_[1].dtype(), state_[1].device()};
    return state_ + TensorVector{full({}, t, real), full({}, h, real)} + fixed_;
  }

  // From `arguments` to the next state, and the error in units of what is allowed.
  TensorVector attempt(const TensorVector& all) const {
    const size_t first = 2 * courses_;
    const Tensor& rtol = all[first + 2];
    const TensorVector captured = part_of(all, first + 5, first + 5 + step_.captured.size());
    const TensorVector at = TensorVector{all[0], all[first], all[first + 1]} + captured;
    const TensorVector values = (*step_.body)(at);
    TensorVector results;
    const auto judge = [&](const Tensor& before, const Tensor& peak, const TensorVector& after,
                           const Tensor& atol, const Tensor& of_peak) {
      const Tensor sizes = maximum(abs(before), abs(after[0]));
      const Tensor largest = maximum(peak, amax(sizes));
      results = results + TensorVector{after[0], largest};
      const Tensor allowed = atol + of_peak * largest + rtol * sizes;
      return sqrt(mean(square(where(after[1] == 0, 0 * sizes, abs(after[1]) / allowed))));
    };
    Tensor error = judge(all[0], all[1], values, all[first + 3], all[first + 4]);
    if (courses_ == 2) {
      TensorVector tangents(at.size());
      tangents[0] = all[2];
      for (size_t j = 0; j < varied_.size(); ++j)
        tangents[3 + varied_[j]] = all[first + 5 + captured.size() + j];
      const Tensor of_probe =
          judge(all[2], all[3], push_forward(values, at, tangents, false), 0 * rtol, rtol);
      // A derivative that is not finite cannot be helped.
      error = where(of_probe > error, of_probe, error);
    }
    return results + TensorVector{error};
  }

  [[noreturn]] void refuse(double t, const char* cause) const {
    fail(ErrorCode::kNotConverged, "stopped at t = ", t, " after ", attempts_ - 1,
         " steps: ", cause);
  }

  const Closure& step_;
  const OdeOptions& options_;
  const std::vector<size_t> varied_;  // Among the captured tensors.
  const size_t courses_;
  TensorVector state_;  // y and the largest element that it has had; then the same for the probe.
  TensorVector fixed_;  // The tolerances, the captured tensors, and the changes of those that vary.
  SharedBody body_;
  std::optional<BodyRun> run_;
  double size_ = INFINITY;
  int64_t attempts_ = 0;
};

}  // namespace

std::vector<std::vector<double>> find_steps(const Closure& step, const Tensor& y0,
                                            const Tensor& times, const OdeOptions& options) {
  std::vector<size_t> varied;
  for (size_t i = 0; i < step.captured.size(); ++i) {
    if (would_record({step.captured[i]}) && step.captured[i].numel() > 0) varied.push_back(i);
  }
  for (const Tensor& x : TensorVector{y0, times} + step.captured) {
    if (capture() == nullptr) break;
    if (capture()->varies(x))
      capture()->refuse("the adaptive steps depend on the values, so use OdeMethod::kRungeKutta4");
    capture()->read(x, "odeint");
  }
  const bool y_varies = would_record({y0});
  const Sealed sealed;
  const std::vector<double> ends = times.to_vector<double>();
  if (!std::ranges::all_of(ends, [](double t) { return std::isfinite(t); }))
    fail(ErrorCode::kInvalidArgument, "the times must be finite");
  StepControl control(step, y0, options, varied, y_varies);
  std::vector<std::vector<double>> shares;
  for (size_t k = 1; k < ends.size(); ++k) shares.push_back(control.cross(ends[k - 1], ends[k]));
  return shares;
}

}  // namespace twingrad::detail
