#include "twingrad/train/optim/lbfgs.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/dtype_traits.h"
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

double dot(const Tensor& a, const Tensor& b) { return sum(a * b).item<double>(); }
double largest(const Tensor& x) { return x.numel() == 0 ? 0 : amax(abs(x)).item<double>(); }

int64_t real_count(const Tensor& x) { return x.numel() * (is_complex(x.dtype()) ? 2 : 1); }

// The parameters as one float64 vector, and the closure as a function of that.
class Problem {
 public:
  Problem(const std::vector<Tensor>& parameters, const LBFGS::Closure& closure)
      : parameters_(parameters), closure_(closure) {}

  Tensor position() const {
    return joined([](const Tensor& x) { return x; });
  }

  // 1 where the vector belongs to a parameter that may move, and 0 elsewhere.
  Tensor freedom() const {
    return joined([](const Tensor& x) {
      const Scalar one = is_complex(x.dtype()) ? Scalar(std::complex(1.0, 1.0)) : Scalar(1);
      return x.requires_grad() ? full_like(x, one) : zeros_like(x);
    });
  }

  void move_to(const Tensor& position) const {
    int64_t at = 0;
    for (const Tensor& x : parameters_) {
      const auto next = [&] {
        return reshape(narrow(position, 0, std::exchange(at, at + x.numel()), x.numel()),
                       x.shape());
      };
      const Tensor first = next();
      const Tensor value = is_complex(x.dtype()) ? complex(first, next()) : first;
      if (x.requires_grad()) x.copy_(value);
    }
  }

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
    point.gradient =
        joined([&](const Tensor& x) { return has_gradient(x) ? x.grad() : zeros_like(x); });
    point.noise = 4 * epsilon(loss.dtype()) * std::abs(point.loss);
    return point;
  }

  int64_t evaluations = 0;

 private:
  template <class F>
  Tensor joined(const F& part_for) const {
    std::vector<Tensor> parts;
    for (const Tensor& x : parameters_) {
      const Tensor part = flatten(part_for(x));
      parts.push_back(cast(real(part), kFloat64));
      if (is_complex(x.dtype())) parts.push_back(cast(imag(part), kFloat64));
    }
    return parts.size() == 1 ? clone(parts[0]) : cat(parts);
  }

  const std::vector<Tensor>& parameters_;
  const LBFGS::Closure& closure_;
};

// Steepest descent on the parameters' relative changes, of which the largest is a half.
Tensor proportional_descent(const Tensor& gradient, const Tensor& position) {
  const Tensor slopes = gradient * position;
  return slopes / (-2 * largest(slopes)) * position;
}

void require_finite(const LinePoint& point, const char* when) {
  if (std::isfinite(point.loss + largest(point.gradient))) return;
  fail(ErrorCode::kAnomaly, "the loss, ", point.loss, ", or its gradient is not finite ", when);
}

void check_options(const LBFGSOptions& options) {
  require_nonnegative("lr", options.lr);
  require_nonnegative("tolerance_grad", options.tolerance_grad);
  require_nonnegative("tolerance_change", options.tolerance_change);
  if (options.max_iter < 1 || options.history_size < 1 || options.max_eval < 0) {
    fail(ErrorCode::kInvalidArgument,
         "max_iter and history_size must be 1 or more, and max_eval 0 or more");
  }
}

}  // namespace

LBFGS::Pair::Pair(Tensor moved, Tensor changed)
    : move(std::move(moved)), change(std::move(changed)), curvature(dot(move, change)) {}

LBFGS::LBFGS(const TensorList& parameters, const LBFGSOptions& options) : options_(options) {
  const CallScope scope("LBFGS");
  check_options(options);
  add_parameters(parameters);
}

// The two-loop recursion: minus the gradient, times the inverse Hessian that the history implies.
Tensor LBFGS::direction_from(const Tensor& gradient) const {
  Tensor direction = -gradient;
  if (history_.empty()) return direction;
  std::vector<double> weights(history_.size());
  for (std::size_t k = history_.size(); k-- > 0;) {
    weights[k] = dot(history_[k].move, direction) / history_[k].curvature;
    direction.sub_(history_[k].change, {weights[k]});
  }
  const Pair& last = history_.back();
  direction.mul_(last.curvature / dot(last.change, last.change));
  for (std::size_t k = 0; k < history_.size(); ++k) {
    const Pair& pair = history_[k];
    direction.add_(pair.move, {weights[k] - dot(pair.change, direction) / pair.curvature});
  }
  return direction;
}

void LBFGS::remember(Pair pair) {
  const double lengths = std::sqrt(dot(pair.move, pair.move) * dot(pair.change, pair.change));
  if (pair.curvature > kLeastCosine * lengths) history_.push_back(std::move(pair));
  while (std::ssize(history_) > options_.history_size) history_.pop_front();
}

LBFGSResult LBFGS::step(const Closure& closure) {
  const CallScope scope("step");
  const NoGradGuard no_grad;
  const LBFGSOptions o = options_;
  check_options(o);
  const double max_eval =
      o.max_eval > 0 ? static_cast<double>(o.max_eval) : 1.25 * static_cast<double>(o.max_iter);
  Problem problem(parameters(), closure);
  const Tensor freedom = problem.freedom();
  Tensor position = problem.position();
  for (Pair& pair : history_) {
    for (Tensor* x : {&pair.move, &pair.change}) *x = x->to(position.device());
  }
  LinePoint here = problem.evaluate();
  require_finite(here, "at the start");

  const auto is_flat = [&](const LinePoint& point) {
    const double steepest = largest(point.gradient);
    gradient_scale_ = std::clamp(steepest, gradient_scale_, 1.0);
    return steepest <= o.tolerance_grad * gradient_scale_;
  };
  // A parameter in large units has a small gradient, however far it is from its best. So before a
  // tolerance ends the call, one search tries to move each parameter in proportion to its size.
  LBFGSResult result;
  bool in_proportion = false;
  const auto conclude = [&](bool seems_done) {
    in_proportion = seems_done && o.line_search && !in_proportion &&
                    largest(here.gradient * position) > std::sqrt(o.tolerance_change) * loss_scale_;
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
    here.slope = dot(here.gradient, direction);
    const auto along = [&](double length) {
      problem.move_to(add(position, direction, {length}));
      try {
        LinePoint point = problem.evaluate();
        point.step = length;
        point.slope = dot(point.gradient, direction);
        if (!o.line_search)
          require_finite(point, "after a step; use the line search or a smaller lr");
        return point;
      } catch (...) {
        problem.move_to(position);
        throw;
      }
    };
    // With no history, nothing yet tells the scale of a step.
    const bool blind =
        (iterations_++ == 0 || (o.line_search && history_.empty())) && !in_proportion;
    const double length =
        o.lr * (blind ? std::min(1.0, 1 / sum(abs(here.gradient)).item<double>()) : 1);
    const double least_fall = o.tolerance_change * loss_scale_;
    const double least_move = o.tolerance_change * std::min(1.0, largest(position));
    // Nor does a short step or a small slope then mean that the minimum is near.
    const bool informed = !history_.empty();
    // One short step tells whether a fall that counts lies that way at all.
    const auto falls = [&] {
      const double enough = least_fall + here.noise;
      return enough == 0 ||
             along(std::min(1.0, -4 * enough / here.slope)).loss < here.loss - enough;
    };
    const LinePoint next =
        !(here.slope < (informed ? -least_fall : 0)) || (in_proportion && !falls()) ? here
        : o.line_search ? strong_wolfe(along, here, length, least_move / largest(direction))
                        : along(length);
    problem.move_to(add(position, direction, {next.step}));
    if (next.step == 0) {
      // A search that found nothing may have been misled by the history, so it tries without.
      const bool seems_done = in_proportion || !informed || std::abs(here.slope) <= least_fall;
      if (!seems_done) history_.clear();
      conclude(seems_done);
      continue;
    }
    // The move is read back, because the parameters' dtype may have rounded it.
    const Tensor previous = std::exchange(position, problem.position());
    const Tensor move = position - previous;
    remember({move, next.gradient - here.gradient});
    loss_scale_ = std::clamp(here.loss - next.loss, loss_scale_, 1.0);
    const double change = std::abs(next.loss - here.loss);
    const bool flat = is_flat(next);
    here = next;
    conclude(in_proportion
                 ? change < least_fall + here.noise
                 : flat || (informed && (largest(move) <= least_move || change < least_fall)));
  }
  result.loss = here.loss;
  result.evaluations = problem.evaluations;
  return result;
}

void LBFGS::step() {
  const CallScope scope("step");
  fail(ErrorCode::kInvalidArgument, "LBFGS needs a closure that evaluates the loss");
}

void LBFGS::exchange(StateExchange& state) {
  state.kind("LBFGS");
  Optimizer::exchange(state);
  state.number("lr", options_.lr);
  state.count("max_iter", options_.max_iter, std::numeric_limits<int64_t>::max());
  state.count("max_eval", options_.max_eval, std::numeric_limits<int64_t>::max());
  state.number("tolerance_grad", options_.tolerance_grad);
  state.number("tolerance_change", options_.tolerance_change);
  state.count("history_size", options_.history_size, std::numeric_limits<int64_t>::max());
  state.flag("line_search", options_.line_search);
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

  Shape shape{0};
  for (const Tensor& x : parameters()) shape[0] += real_count(x);
  std::deque<Pair> history;
  const int64_t count =
      state.length("history", std::ssize(history_), std::numeric_limits<int64_t>::max());
  for (int64_t k = 0; k < count; ++k) {
    const auto part = [&](const char* name, Tensor Pair::*member) {
      const Tensor now = state.is_loading() ? Tensor() : history_[k].*member;
      return state.fresh(text("history.", k, ".", name), now, shape, kFloat64);
    };
    const Tensor move = part("move", &Pair::move);
    const Tensor change = part("change", &Pair::change);
    if (state.is_loading()) history.emplace_back(move, change);
  }
  state.on_commit([this, history]() mutable { history_.swap(history); });
}

}  // namespace twingrad
