#include "twingrad/train/optim/lbfgs.h"

#include <limits>
#include <utility>
#include <vector>

#include "twingrad/composite/family.h"
#include "twingrad/train/optim/flat_parameters.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

LBFGS::LBFGS(const TensorList& parameters, const LBFGSOptions& options) : options_(options) {
  const CallScope scope("LBFGS");
  LBFGS::settings();
  add_parameters(parameters);
}

QuasiNewton::Settings LBFGS::settings() const {
  const LBFGSOptions& o = options_;
  if (o.history_size < 1) fail(ErrorCode::kInvalidArgument, "history_size must be 1 or more");
  const Settings shared{o.lr,         o.max_iter, o.max_eval, o.tolerance_grad, o.tolerance_change,
                        o.line_search};
  require_valid(shared);
  return shared;
}

// The two-loop recursion.
Tensor LBFGS::direction_from(const Tensor& gradient) {
  for (Pair& pair : history_) {
    for (Tensor* x : {&pair.move, &pair.change}) *x = x->to(gradient.device());
  }
  Tensor direction = -gradient;
  if (history_.empty()) return direction;
  std::vector<double> weights(history_.size());
  for (std::size_t k = history_.size(); k-- > 0;) {
    weights[k] = inner_product(history_[k].move, direction) / history_[k].curvature;
    direction.sub_(history_[k].change, {weights[k]});
  }
  const Pair& last = history_.back();
  direction.mul_(last.curvature / inner_product(last.change, last.change));
  for (std::size_t k = 0; k < history_.size(); ++k) {
    const Pair& pair = history_[k];
    direction.add_(pair.move,
                   {weights[k] - inner_product(pair.change, direction) / pair.curvature});
  }
  return direction;
}

void LBFGS::remember(Pair pair, double /*expected*/, const Tensor& /*gradient*/) {
  history_.push_back(std::move(pair));
  while (std::ssize(history_) > options_.history_size) history_.pop_front();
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
  exchange_progress(state);

  const Shape shape{FlatParameters(parameters()).size()};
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
