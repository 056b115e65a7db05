#include "twingrad/autograd/tape/forward_sweep.h"

#include <algorithm>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/recompute.h"

namespace twingrad::detail {
namespace {

class ForwardSweep {
 public:
  ForwardSweep(const Plan& plan, int order)
      : plan_(plan),
        order_(order),
        series_(plan.slot_count()),
        seeds_(plan.slot_count()),
        reads_(plan.slot_count()) {}

  void seed(const Tensor& x, const Tensor& tangent) {
    const std::int32_t slot = plan_.slot_of(x);
    if (slot != Plan::kNoSlot) add_term(seeds_[slot], tangent);
  }

  std::vector<Series> run(const TensorVector& outputs) {
    std::vector<std::int32_t> results;
    for (const Tensor& y : outputs)
      expect_read(results.emplace_back(on_tape(y) ? plan_.slot_of(y) : Plan::kNoSlot));
    const std::span<const Plan::Visit> visits = plan_.visits();
    for (const Plan::Visit& visit : visits)
      std::for_each_n(plan_.input_slots(visit), visit.node->inputs.size(),
                      [&](std::int32_t slot) { expect_read(slot); });
    for (std::size_t v = visits.size(); v-- > 0;) step(visits[v]);
    std::vector<Series> found;
    found.reserve(results.size());
    for (const std::int32_t slot : results) found.push_back(read(slot));
    return found;
  }

 private:
  void expect_read(std::int32_t slot) {
    if (slot != Plan::kNoSlot) ++reads_[slot];
  }

  Series read(std::int32_t slot) {
    if (slot == Plan::kNoSlot) return {};
    return --reads_[slot] > 0 ? series_[slot] : std::move(series_[slot]);
  }

  void step(const Plan::Visit& visit) {
    Node& node = *visit.node;
    std::vector<Series> inputs;
    for (std::size_t i = 0; i < node.inputs.size(); ++i)
      inputs.push_back(read(plan_.input_slots(visit)[i]));
    if (std::any_of(inputs.begin(), inputs.end(), [](const Series& x) { return !x.empty(); })) {
      const HeldNode held{node, node.extras ? recomputed_.holder_for(node) : node};
      std::vector<Series> outputs = through(held, inputs);
      for (std::size_t k = 0; k < outputs.size(); ++k) {
        if (std::any_of(outputs[k].begin(), outputs[k].end(), std::mem_fn(&Tensor::defined)))
          series_[visit.first_slot + k] = std::move(outputs[k]);
      }
    }
    for (std::int32_t slot = visit.first_slot; slot < visit.end_slot; ++slot) {
      if (!seeds_[slot].defined()) continue;
      series_[slot].resize(order_);
      add_term(series_[slot][0], seeds_[slot]);
    }
  }

  std::vector<Series> through(const HeldNode& held, const std::vector<Series>& inputs) const {
    std::vector<Series> outputs;
    if (order_ == 1) {
      Tensors tangents;
      for (const Series& x : inputs) tangents.push_back(x.empty() ? Tensor() : x[0]);
      for (Tensor& y : tangents_through(held, tangents)) outputs.push_back({std::move(y)});
      return outputs;
    }
    const bool is_recorded = is_grad_enabled();
    const OwnGradMode recording(true);
    outputs = series_through(held, inputs, order_);
    for (Series& y : outputs) {
      for (Tensor& d : y) d = !is_recorded && on_tape(d) ? as_constant(d) : d;
    }
    return outputs;
  }

  const Plan& plan_;
  const int order_;
  std::vector<Series> series_;
  TensorVector seeds_;
  std::vector<std::int32_t> reads_;
  Recomputed recomputed_;
};

}  // namespace

std::vector<Series> sweep_forward(const TensorVector& outputs, const TensorVector& inputs,
                                  const TensorVector& tangents, int order) {
  TensorVector targets;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (tangents[i].defined()) targets.push_back(inputs[i]);
  }
  if (targets.empty()) return std::vector<Series>(outputs.size());
  if (capture() != nullptr) capture()->differentiates_for(targets);
  const Plan plan(those_on_tape(outputs), targets);
  begin_sweep(plan);
  ForwardSweep forward(plan, order);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (tangents[i].defined()) forward.seed(inputs[i], tangents[i]);
  }
  return forward.run(outputs);
}

}  // namespace twingrad::detail
