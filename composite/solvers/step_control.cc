// Steps that suit y need not suit its derivatives: at an equilibrium, any step is exact. So if the
// result goes on the tape, a *probe* runs along, and its error is held to the same tolerance. It is
// the tangent of y for a fixed random change of everything that requires gradients.
//
// Two kinds of error do not shrink with the step, and are *excused*: the rounding of f, and a jump
// of f within the shortest step. At the end, they must be small beside y, as they are not at a
// pole.
#include "twingrad/composite/solvers/step_control.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/graph/body_run.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/solvers/rounding.h"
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
  StepControl(const Closure& step, const Body& slope, const Tensor& y0, const OdeOptions& options,
              std::vector<size_t> varied, bool y_varies)
      : step_(step),
        slope_(slope),
        options_(options),
        rtol_(options.rtol.value_or(real_type(y0.dtype()) == kFloat64 ? 1e-9 : 1e-5)),
        varied_(std::move(varied)),
        courses_(y_varies || !varied_.empty() ? 2 : 1) {
    const GeneratorGuard same_in_each_call{Generator(0)};
    const TensorOptions real{real_type(y0.dtype()), y0.device()};
    no_noise_ = noise_ = zeros(joined({2}, y0.shape()), real);
    state_ = {y0, zeros({}, real)};
    if (courses_ == 2)
      state_ =
          state_ + TensorVector{y_varies ? random_change(y0) : zeros_like(y0), zeros({}, real)};
    fixed_ = TensorVector{full({}, rtol_, real), full({}, options.atol.value_or(0), real),
                          full({}, options.atol ? 0 : std::pow(rtol_ / 100, 2), real)} +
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
  std::vector<double> cross(double from, double to, double longest) {
    const double span = to - from;
    std::vector<double> shares{0};
    while (shares.back() < 1) {
      const double t = from + shares.back() * span;
      const double wanted =
          span == 0
              ? 1
              : std::exp2(std::floor(4 * std::log2(std::min(size_, longest) / std::abs(span))) / 4);
      const double end = std::min(shares.back() + wanted, 1.0);
      const double h = (end - shares.back()) * span;
      if (++attempts_ > options_.max_steps)
        refuse(t, "max_steps was reached; the equation may be stiff");
      const bool is_shortest = t + h / 16 == t || (end < 1 && end + wanted / 16 == end);
      shortest_in_a_row_ = is_shortest && end < 1 ? shortest_in_a_row_ + 1 : 0;
      if (shortest_in_a_row_ > kMostShortest || end == shares.back()) refuse(t, kLostStep);
      TensorVector found = (*run_)(arguments(t, h));
      const std::vector<double> errors = found.back().to_vector<double>();
      const double error = errors[0];
      const bool is_good = error <= 1 || (is_shortest && std::isfinite(errors[1]));
      const double growth =
          std::isnan(error) ? 0.2
                            : std::clamp(0.9 * std::pow(error, -0.2), is_shortest ? 1 : 0.2, 5.0);
      // The last step of an interval may be shorter than it could be.
      size_ = is_good && end == 1 ? std::max(std::abs(h) * growth, std::isinf(size_) ? 0 : size_)
                                  : std::abs(h) * growth;
      if (span == 0) size_ = INFINITY;
      if (span == 0 && !is_good) refuse(t, "the solution is not finite");
      if (is_good && error > 1) jumped_.note(t, jumped_.size + errors[1]);
      if (is_good && errors[1] > 0) rounded_.note(t, std::abs(h) * largest_noise_);
      track_noise(t, std::abs(h), error <= 1);
      if (!is_good) continue;
      found.pop_back();
      state_ = std::move(found);
      shares.push_back(end);
    }
    return shares;
  }

  void check_excuses() const {
    const double largest = state_[1].item<double>();
    const double allowed = 100 * (rtol_ * largest + options_.atol.value_or(0));
    if (!(jumped_.size <= allowed)) refuse(jumped_.time, kLostStep);
    if (!(rounded_.size <= allowed + largest / 50)) refuse(rounded_.time, kLostStep);
  }

 private:
  static constexpr int kMostShortest = 64;
  static constexpr const char* kLostStep =
      "the step is lost in rounding; the solution may blow up, or not be finite, or need a wider "
      "dtype or larger tolerances";

  // The largest so far, and where it grew most.
  struct Excused {
    void note(double t, double error) {
      if (error > 2 * size) time = t;
      size = std::max(size, error);
    }

    double size = 0;
    double time = 0;
  };

  // It is measured when a step fails, and holds for a few steps of about that size.
  void track_noise(double t, double size, bool is_good) {
    constexpr int64_t kLifetime = 32;
    if (attempts_ > noise_attempt_ + kLifetime || size > 8 * noise_size_) {
      noise_ = no_noise_;
      noise_size_ = largest_noise_ = 0;
    }
    if (is_good || noise_size_ > 0) return;
    const Tensor time = full({}, t, {state_[1].dtype(), state_[1].device()});
    const TensorVector at = TensorVector{time, state_[0]} + step_.captured;
    const Tensor rounding = rounding_of(slope_, at, 2);
    largest_noise_ = amax(rounding).item<double>();
    // A step must be long enough to move y over a threshold that it has all but reached.
    const Tensor jumps = minimum(jumps_of(slope_, at, 2), state_[1] * (rtol_ / 100 / size));
    noise_ = stack({rounding + jumps, abs(state_[0])});
    std::tie(noise_attempt_, noise_size_) = std::pair(attempts_, size);
  }

  TensorVector arguments(double t, double h) const {
    const TensorOptions real{state_[1].dtype(), state_[1].device()};
    return state_ + TensorVector{full({}, t, real), full({}, h, real), noise_} + fixed_;
  }

  // From `arguments` to the next state and two numbers: the error in units of what is allowed, and
  // the largest error beyond the tolerance.
  TensorVector attempt(const TensorVector& all) const {
    const size_t first = 2 * courses_;
    const Tensor& h = all[first + 1];
    const Tensor& rtol = all[first + 3];
    const size_t changes = first + 6 + step_.captured.size();
    const TensorVector at = TensorVector{all[0], all[first], h} + part_of(all, first + 6, changes);
    const TensorVector values = (*step_.body)(at);
    TensorVector results;
    const auto tolerance = [&](size_t course, const Tensor& after, const Tensor& of_peak) {
      const Tensor sizes = maximum(abs(all[2 * course]), abs(after));
      const Tensor largest = maximum(all[2 * course + 1], amax(sizes));
      results = results + TensorVector{after, largest};
      return of_peak * largest + rtol * sizes;
    };
    const auto in_units = [](const Tensor& error, const Tensor& allowed) {
      return sqrt(mean(square(where(error == 0, 0 * allowed, abs(error) / allowed))));
    };
    const Tensor allowed = all[first + 4] + tolerance(0, values[0], all[first + 5]);
    // The rounding of an element that fades is taken to fade with it.
    const Tensor measured_at = select(all[first + 2], 0, 1);
    const Tensor noise = select(all[first + 2], 0, 0) *
                         where(abs(all[0]) < measured_at, abs(all[0]) / measured_at, 1);
    Tensor error = in_units(values[1], allowed + abs(h) * noise);
    const Tensor beyond =
        where(in_units(values[1], allowed) <= 1, 0, amax(abs(values[1]) - allowed));
    if (courses_ == 2) {
      TensorVector tangents(at.size());
      tangents[0] = all[2];
      for (size_t j = 0; j < varied_.size(); ++j) tangents[3 + varied_[j]] = all[changes + j];
      const TensorVector probe = push_forward(values, at, tangents, false);
      const Tensor of_probe = in_units(probe[1], tolerance(1, probe[0], rtol));
      // A derivative that is not finite cannot be helped.
      error = where(of_probe > error, of_probe, error);
    }
    return results + TensorVector{stack({error, beyond})};
  }

  [[noreturn]] void refuse(double t, const char* cause) const {
    fail(ErrorCode::kNotConverged, "stopped at t = ", t, " after ", attempts_ - 1,
         " steps: ", cause);
  }

  const Closure& step_;
  const Body& slope_;
  const OdeOptions& options_;
  const double rtol_;
  const std::vector<size_t> varied_;  // Among the captured tensors.
  const size_t courses_;
  TensorVector state_;  // y and the largest element that it has had; then the same for the probe.
  TensorVector fixed_;  // The tolerances, the captured tensors, and the changes of those that vary.
  SharedBody body_;
  std::optional<BodyRun> run_;
  double size_ = INFINITY;
  int64_t attempts_ = 0;
  int shortest_in_a_row_ = 0;
  // The rounding of f on top of |y|, or else zeros; and the attempt and the step when it was
  // measured.
  Tensor noise_;
  Tensor no_noise_;
  double largest_noise_ = 0;
  int64_t noise_attempt_ = 0;
  double noise_size_ = 0;
  // The errors of all the shortest steps, and the rounding in one step, since those of many cancel.
  Excused jumped_;
  Excused rounded_;
};

}  // namespace

std::vector<std::vector<double>> find_steps(const Closure& step, const Body& slope,
                                            const Tensor& y0, const Tensor& times,
                                            const OdeOptions& options) {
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
  StepControl control(step, slope, y0, options, varied, y_varies);
  std::vector<std::vector<double>> shares;
  // Where f is constant, a step could otherwise pass over all that it does later.
  const auto [earliest, latest] = std::ranges::minmax(ends);
  for (size_t k = 1; k < ends.size(); ++k)
    shares.push_back(control.cross(ends[k - 1], ends[k], (latest - earliest) / 32));
  control.check_excuses();
  return shares;
}

}  // namespace twingrad::detail
