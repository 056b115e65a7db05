// A residual has no scale by which to call it small, so by default the steps decide. A system is
// solved when no element moves by more than a trace of its size, or when its steps are small and
// neither they nor its residual shrink any more.
#include "twingrad/composite/solvers/newton.h"

#include <algorithm>
#include <cmath>
#include <vector>

#include "twingrad/composite/family.h"
#include "twingrad/composite/statistics.h"

namespace twingrad::detail {

namespace {

using std::int64_t;
using PerRow = std::vector<double>;

PerRow largest_in_rows(const Tensor& x) { return amax(abs(x), 1).to_vector<double>(); }
PerRow lengths_of_rows(const Tensor& x) { return norm(x, 2, 1).to_vector<double>(); }

class Newton {
 public:
  Newton(Residual f, NewtonStep step, const Tensor& start, const NewtonSettings& settings)
      : f_(f),
        step_(step),
        settings_(settings),
        x_(clone(start)),
        residual_(f(x_)),
        is_open_(start.size(0), 1) {}

  Tensor solve() {
    const double unit = epsilon(x_.dtype());
    // A root at 0 has no size of its own.
    PerRow floors = largest_in_rows(x_);
    for (double& floor : floors) floor = 16 * unit * (floor > 0 ? floor : 1);
    PerRow last_steps(rows(), INFINITY);
    for (; has_open_rows(); ++iterations_) {
      const bool is_last = iterations_ + 1 >= settings_.max_iterations;
      const Tensor step = next_step();
      const PerRow steps = largest_in_rows(step);
      const PerRow sizes = largest_in_rows(x_);
      const PerRow moving = largest_in_rows(relu(abs(step) - std::pow(unit, 0.7) * abs(x_)));
      const PerRow before = lengths_of_rows(residual_);
      std::vector<bool> is_small(rows());
      for (std::size_t i = 0; i < rows(); ++i)
        is_small[i] = steps[i] <= std::max(std::cbrt(unit) * sizes[i], floors[i]);
      const PerRow after = move_along(step, before, is_small);
      for (std::size_t i = 0; i < rows(); ++i) {
        const bool is_noise = steps[i] >= 0.9 * last_steps[i] && after[i] >= 0.9 * before[i];
        const bool has_settled =
            moving[i] == 0 || (is_small[i] && (is_noise || (is_last && steps[i] <= floors[i])));
        if (has_settled && std::isfinite(after[i]) && !settings_.tolerance) is_open_[i] = 0;
      }
      if (is_last && has_open_rows()) refuse("max_iterations was reached");
      last_steps = steps;
    }
    return x_;
  }

  Tensor check() {
    constexpr double kLargestError = 1e-3;
    if (!has_open_rows()) return x_;
    if (settings_.tolerance) refuse("the solver's answer does not meet the tolerance");
    const Tensor sizes = clamp(amax(abs(x_), 1, {.keepdim = true}), 1, INFINITY);
    if (all(abs(next_step()) <= kLargestError * sizes).item<bool>()) return x_;
    refuse(
        "a step of Newton's would move the solver's answer, so give a tolerance if it is good "
        "enough");
  }

 private:
  std::size_t rows() const { return is_open_.size(); }
  Tensor column(const PerRow& numbers) const {
    return unsqueeze(tensor(numbers, {x_.dtype(), x_.device()}), 1);
  }

  // It first closes those that meet the tolerance.
  bool has_open_rows() {
    const PerRow left = largest_in_rows(residual_);
    for (std::size_t i = 0; i < rows(); ++i) {
      if (!std::isfinite(left[i])) refuse("the function is not finite there");
      if (left[i] <= settings_.tolerance.value_or(0)) is_open_[i] = 0;
    }
    return std::ranges::count(is_open_, 1) > 0;
  }

  Tensor next_step() const {
    Tensor step;
    try {
      step = step_(x_, residual_ * column(is_open_));
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kSingular) throw;
      refuse("the Jacobian is singular there; try another guess");
    }
    if (!all(isfinite(step)).item<bool>())
      refuse("the Jacobian is not finite there; try another guess");
    return step;
  }

  // Halves each row's step until its residual falls, by Armijo's rule. Returns their new lengths.
  PerRow move_along(const Tensor& step, const PerRow& before, const std::vector<bool>& is_small) {
    constexpr double kLeastFall = 1e-4;
    PerRow shares = is_open_;
    for (;;) {
      const Tensor x = x_ - step * column(shares);
      const Tensor residual = f_(x);
      PerRow after = lengths_of_rows(residual);
      bool is_done = true;
      for (std::size_t i = 0; i < rows() && settings_.line_search; ++i) {
        if (shares[i] == 0 || (is_small[i] && std::isfinite(after[i])) ||
            after[i] < (1 - kLeastFall * shares[i]) * before[i])
          continue;
        is_done = false;
        if ((shares[i] /= 2) < 0x1p-100)
          refuse("no step lowers it; there may be no root near the guess");
      }
      if (!is_done) continue;
      std::tie(x_, residual_) = std::pair(x, residual);
      return after;
    }
  }

  [[noreturn]] void refuse(const char* cause) const {
    fail(ErrorCode::kNotConverged,
         "found no root: ", settings_.only_checks ? "" : text("after ", iterations_, " steps, "),
         "the largest residual is ", number_text(amax(abs(residual_)).item<double>(), 3), ", and ",
         cause);
  }

  Residual f_;
  NewtonStep step_;
  const NewtonSettings& settings_;
  Tensor x_;
  Tensor residual_;
  PerRow is_open_;  // 1 or 0.
  int64_t iterations_ = 0;
};

}  // namespace

Tensor newton(Residual f, NewtonStep step, const Tensor& start, const NewtonSettings& settings) {
  Newton method(f, step, start, settings);
  return settings.only_checks ? method.check() : method.solve();
}

}  // namespace twingrad::detail
