#include "twingrad/autograd/graph/averaging.h"

#include "twingrad/autograd/tape/tangents.h"

namespace twingrad::detail {
namespace {

bool commutes_with_mean(const Equation& equation, const std::vector<GraphValue>& values) {
  InputMask mapped = 0;
  for (std::size_t i = 0; i < equation.inputs.size(); ++i) {
    const ValueId id = equation.inputs[i];
    if (id == kNoValue || !values[id].varies) continue;
    if (!is_differentiable(values[id].dtype)) return false;
    mapped |= input_bit(i);
  }
  return equation.outputs.size() == 1 && is_affine_in(*equation.op, mapped);
}

}  // namespace

Equations with_mean_of(Equations equations, std::size_t result, std::int64_t size) {
  std::vector<GraphValue>& values = equations.values;
  std::vector<ValueId> means(values.size(), kNoValue);
  const auto mean_of = [&](ValueId id) {
    if (id == kNoValue || !values[id].varies) return id;
    if (means[id] == kNoValue) {
      means[id] = static_cast<ValueId>(values.size());
      values.push_back({values[id].shape, values[id].dtype});
    }
    return means[id];
  };
  equations.results[result] = mean_of(equations.results[result]);

  std::vector<Equation> reversed;
  for (std::size_t k = equations.list.size(); k-- > 0;) {
    Equation& equation = equations.list[k];
    equation.last_reads.clear();
    for (const ValueId id : equation.outputs) {
      if (id == kNoValue || means[id] == kNoValue) continue;
      if (commutes_with_mean(equation, values)) {
        Equation& once = reversed.emplace_back(equation);
        once.outputs = {means[id]};
        for (ValueId& input : once.inputs) input = mean_of(input);
      } else {
        const Attrs over_samples{.size = size, .dims = {0}, .shape = values[id].shape};
        reversed.push_back({&op<"mean">(), over_samples, {id}, {means[id]}, false});
      }
    }
    reversed.push_back(std::move(equation));
  }
  equations.list.assign(std::move_iterator(reversed.rbegin()), std::move_iterator(reversed.rend()));
  prune(equations);
  return equations;
}

}  // namespace twingrad::detail
