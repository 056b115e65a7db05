#include "twingrad/autograd/graph/body.h"

#include "twingrad/autograd/graph/body_run.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {

Body::Body(Equations recorded) : equations(std::move(recorded)) {}

Body::~Body() = default;

TensorVector Body::operator()(const TensorVector& arguments) const {
  return run_once(equations, arguments);
}

SharedBody Body::derived(Key key, const Function& f,
                         absl::FunctionRef<TensorVector()> examples) const {
  constexpr std::size_t kMostDerived = 64;
  key.numbers.insert(key.numbers.end(),
                     {thread_state.grad_enabled, static_cast<std::int64_t>(thread_state.path)});
  const Sealed sealed;
  const TensorVector given = examples();
  for (const Tensor& x : given)
    key.numbers.push_back(x.device().is_cpu() ? -1 : x.device().index());
  {
    const std::lock_guard lock(mutex_);
    if (const auto found = derived_.find(key); found != derived_.end()) return found->second;
  }
  const OwnGradMode recording(true);
  // This is no code of the user's, so its errors are the caller's.
  const auto named = [&f, caller = current_call](const TensorVector& arguments) {
    const CallScope scope(caller);
    return f(arguments);
  };
  auto body =
      std::make_shared<const Body>(record(named, as_variables(given), Recording::kEverything));
  const std::lock_guard lock(mutex_);
  if (derived_.size() == kMostDerived) derived_.clear();
  return derived_[key] = std::move(body);
}

TensorVector as_variables(TensorVector examples) {
  for (Tensor& x : examples) x = as_constant(x).requires_grad_(can_vary(x));
  return examples;
}

}  // namespace twingrad::detail
