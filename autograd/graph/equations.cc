#include "twingrad/autograd/graph/equations.h"

#include <algorithm>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

// Numbers the values in the order in which they appear.
class Names {
 public:
  explicit Names(const Equations& equations) : values_(equations.values), names_(values_.size()) {}

  std::string define(const ValueIds& ids) {
    std::string listed;
    for (const ValueId id : ids) {
      listed += listed.empty() ? "" : ", ";
      listed += id == kNoValue ? "_"
                               : text(names_[id] = text("v", count_++), ": ", values_[id].dtype,
                                      values_[id].shape);
    }
    return listed;
  }

  std::string use(std::span<const ValueId> ids) const {
    std::string listed;
    for (const ValueId id : ids) listed += text(listed.empty() ? "" : ", ", name_of(id));
    return listed;
  }

 private:
  std::string name_of(ValueId id) const {
    if (id == kNoValue) return "None";
    const Tensor& constant = values_[id].constant;
    if (!constant.defined()) return names_[id];
    if (!array_of(constant).is_weak()) return text("captured ", constant.dtype(), constant.shape());
    return value_text(number_in(array_of(constant)).complex());
  }

  const std::vector<GraphValue>& values_;
  std::vector<std::string> names_;
  int count_ = 0;
};

// Those that the outputs' types do not show.
std::string attrs_text(const Attrs& attrs) {
  std::string listed = attrs.dim != 0 ? text(", dim=", attrs.dim) : "";
  if (!attrs.dims.empty()) listed += text(", dims=", attrs.dims);
  for (const Window& window : attrs.windows) {
    listed += text(", ", window.length, " from ", window.start, " of dim ", window.dim,
                   window.step != 1 ? text(" by ", window.step) : "");
  }
  return text(listed, attrs.exclusive ? ", exclusive" : "", attrs.reverse ? ", reverse" : "");
}

}  // namespace

void prune(Equations& equations) {
  std::vector<bool> is_read(equations.values.size());
  for (const ValueId id : equations.results) {
    if (id != kNoValue) is_read[id] = true;
  }
  std::vector<bool> is_differentiated = is_read;
  std::vector<Equation> kept;
  for (std::size_t k = equations.list.size(); k-- > 0;) {
    Equation& equation = equations.list[k];
    const auto any_output = [&](const std::vector<bool>& marks) {
      return std::any_of(equation.outputs.begin(), equation.outputs.end(),
                         [&](ValueId id) { return id != kNoValue && marks[id]; });
    };
    if (!any_output(is_read) && !equation.op->has(kRefusing)) continue;
    equation.is_stopped = equation.is_stopped || !any_output(is_differentiated);
    for (const ValueId id : equation.inputs) {
      if (id == kNoValue) continue;
      if (!is_read[id]) equation.last_reads.push_back(id);
      is_read[id] = true;
      if (!equation.is_stopped) is_differentiated[id] = true;
    }
    kept.push_back(std::move(equation));
  }
  equations.list.assign(std::move_iterator(kept.rbegin()), std::move_iterator(kept.rend()));
  for (std::size_t id = 0; id < is_read.size(); ++id) {
    if (!is_read[id]) equations.values[id].constant = Tensor();
  }
}

bool has_custom_op(const Equations& equations) {
  return std::any_of(equations.list.begin(), equations.list.end(), [](const Equation& equation) {
    return equation.op->primitive.custom_kernel != nullptr;
  });
}

std::int64_t varying_bytes(const Equations& equations) {
  std::int64_t bytes = 0;
  for (const Equation& equation : equations.list) {
    for (const ValueId id : equation.outputs) {
      if (id == kNoValue || equation.op->primitive.view != nullptr) continue;
      const GraphValue& value = equations.values[id];
      bytes += value.varies ? checked_numel(value.shape) * itemsize(value.dtype) : 0;
    }
  }
  return bytes;
}

std::string to_string(const Equations& equations) {
  Names names(equations);
  std::string lines = text("graph(", names.define(equations.arguments), ")\n");
  for (const Equation& equation : equations.list) {
    const bool has_derivative =
        std::any_of(equation.outputs.begin(), equation.outputs.end(), [&](ValueId id) {
          return id != kNoValue && is_differentiable(equations.values[id].dtype);
        });
    lines += text("  ", names.define(equation.outputs), " = ", equation.op->name, "(",
                  names.use({equation.inputs.begin(), equation.inputs.end()}),
                  attrs_text(equation.attrs), ")",
                  equation.is_stopped && has_derivative ? ", detached\n" : "\n");
  }
  return text(lines, "  return ", names.use(equations.results), "\n");
}

}  // namespace twingrad::detail
