#include "twingrad/autograd/anomaly.h"

#include <algorithm>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

bool any_of(const Tensor& flags) { return flags.numel() > 0 && amax(flags).item<bool>(); }

// Where `y` is NaN although no operand is: at the same place for an elementwise op, else anywhere.
Tensor new_nans(const Call& call, const Tensor& y) {
  Tensor found = isnan(y);
  for (const Tensor& x : call.inputs) {
    if (!x.defined() || !any_of(found)) continue;
    const bool by_place = call.op.has(kElementwise) && !array_of(x).is_weak();
    found = logical_and(found, by_place ? !isnan(x) : Operand(!any_of(isnan(x))).tensor());
  }
  return found;
}

std::string operands_at(const Call& call, const Shape& shape, std::int64_t flat) {
  std::string listed;
  for (const Tensor& x : call.inputs) {
    if (!x.defined()) continue;
    const Tensor element = slice(reshape(broadcast_to(x, shape), {-1}), 0, flat, flat + 1);
    listed += text(listed.empty() ? "" : ", ", value_text(element.item<std::complex<double>>()));
  }
  return listed;
}

}  // namespace

class AnomalyGuard::Watcher final : public Observer {
  void observe(const Call& call) override {
    if (call.inlined || call.op.primitive.view != nullptr) return;
    const NoGradGuard no_grad;
    for (const Tensor& y : call.outputs) {
      if (!y.defined() || !is_differentiable(y.dtype())) continue;
      const Tensor found = new_nans(call, y);
      if (!any_of(found)) continue;
      const std::vector<bool> flags = found.to_vector<bool>();
      report(call, y.shape(), std::find(flags.begin(), flags.end(), true) - flags.begin());
    }
  }

  [[noreturn]] static void report(const Call& call, const Shape& shape, std::int64_t flat) {
    std::string message = text(call.op.name, " made a NaN at ", unravel(flat, shape));
    if (call.op.has(kElementwise)) message += text(" from (", operands_at(call, shape, flat), ")");
    if (const Op* const rule = thread_state.rule)
      message += text(" in the backward pass of ", rule->name);

    fail(ErrorCode::kAnomaly, message);
  }
};

AnomalyGuard::AnomalyGuard() : watcher_(std::make_unique<Watcher>()) {
  const CallScope scope("AnomalyGuard");
  refuse_in_capture("put the guard around the call");
}

AnomalyGuard::~AnomalyGuard() = default;

}  // namespace twingrad
