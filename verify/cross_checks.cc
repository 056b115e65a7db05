#include "twingrad/verify/cross_checks.h"

#include <algorithm>
#include <array>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/graph/vmap.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms.h"
#include "twingrad/composite/shape.h"
#include "twingrad/core/random.h"
#include "twingrad/verify/stored_function.h"
#include "twingrad/verify/tower.h"

namespace twingrad::detail {
namespace {

// The outputs, and then the gradients of each order for random cotangents. `point` stands for the
// differentiable inputs.
Point derivatives(const Function& f, std::vector<Value> inputs, const Point& point, int order) {
  Point leaves;
  for (Value& x : inputs) {
    if (!is_differentiable(x.stored().dtype())) continue;
    x = x.storing(leaves.emplace_back(point[leaves.size()].detach().requires_grad_()));
  }
  Point level = stored_in(f.on_values(inputs));
  Point all;
  for (int pass = 0;; ++pass) {
    std::erase_if(level, [](const Tensor& y) { return !y.defined(); });
    for (const Tensor& y : level) all.push_back(y.detach());
    std::erase_if(level, [](const Tensor& y) { return !y.requires_grad(); });
    if (pass == order || level.empty()) return all;
    Point cotangents;
    for (const Tensor& y : level) cotangents.push_back(randn_like(y));
    level = pull_back(level, leaves, cotangents, pass + 1 < order);
  }
}

Point variables_in(const std::vector<Value>& inputs) {
  Point point = stored_in(inputs);
  std::erase_if(point, [](const Tensor& x) { return !is_differentiable(x.dtype()); });
  return point;
}

DType coarsest(const Point& tensors, DType precision) {
  for (const Tensor& x : tensors) {
    if (is_differentiable(x.dtype())) precision = coarser(x.dtype(), precision);
  }
  return precision;
}

// Holds the derivatives from `other` against the eager ones at `inputs`. The two ways have names
// for the report.
Agreement compare(const Function& f, const std::vector<Value>& inputs, const CheckOptions& options,
                  absl::FunctionRef<Point()> other, const char* other_way, const char* own_way) {
  const Point point = variables_in(inputs);
  const auto eager = [&](const Point& at) {
    const GeneratorGuard same_draws{Generator(options.seed)};
    return derivatives(f, inputs, at, options.order);
  };
  const auto rerun = [&](const Disturbance& disturbance) {
    return numbers_of(eager(disturbed(point, disturbance)));
  };

  Agreement report;
  const GradModeGuard recording(true);
  for (const Backward path : {Backward::kKernel, Backward::kComposite}) {
    const BackwardGuard scope(path);
    const Point expected = eager(point);
    const Numbers reference = numbers_of(expected);
    const GeneratorGuard same_draws{Generator(options.seed)};
    const Numbers found = numbers_of(other());
    if (found.size() != reference.size()) {
      report.fault = text("its outputs and derivatives have ", found.size(), " numbers ", other_way,
                          ", but ", reference.size(), " ", own_way);
      break;
    }
    Tolerance tolerance(reference, coarsest(point, coarsest(expected, kFloat64)), rerun);
    const std::vector<std::size_t> wrong = tolerance.outliers(found);
    report.error =
        std::max(report.error.value_or(0), tolerance.relative_error(found, 0, found.size()));
    if (wrong.empty()) continue;
    report.fault =
        text("among its outputs and derivatives, number ", wrong[0], " is ", found[wrong[0]], " ",
             other_way, ", but ", reference[wrong[0]], " ", own_way);
    break;
  }
  return report;
}

std::vector<VmapOptions> mappings_of(const Point& inputs) {
  std::vector<VmapOptions> mappings;
  const auto add = [&](const auto& is_mapped) {
    VmapOptions mapping;
    for (std::size_t i = 0; i < inputs.size(); ++i)
      mapping.in_dims.push_back(is_mapped(i) ? std::optional<std::int64_t>(0) : std::nullopt);
    const auto is_same = [&](const VmapOptions& other) { return other.in_dims == mapping.in_dims; };
    if (std::count(mapping.in_dims.begin(), mapping.in_dims.end(), 0) > 0 &&
        std::none_of(mappings.begin(), mappings.end(), is_same))
      mappings.push_back(mapping);
  };
  add([&](std::size_t i) { return can_vary(inputs[i]); });
  add([](std::size_t) { return true; });
  for (std::size_t alone = 0; alone < inputs.size(); ++alone)
    add([=](std::size_t i) { return i == alone; });
  return mappings;
}

// Over two samples.
Point looped(const Function& f, const Point& inputs, const VmapOptions& mapping) {
  std::array<Point, 2> results;
  for (std::int64_t k = 0; k < 2; ++k) {
    Point sample = inputs;
    for (std::size_t i = 0; i < sample.size(); ++i)
      sample[i] = mapping.in_dims[i] ? select(inputs[i], 0, k) : inputs[i];
    results[k] = f(sample);
  }
  Point stacked;
  for (std::size_t n = 0; n < results[0].size(); ++n)
    stacked.push_back(results[0][n].defined() ? stack({results[0][n], results[1][n]}) : Tensor());
  return stacked;
}

}  // namespace

Agreement check_compiled(const Function& f, const std::vector<Value>& inputs,
                         const CheckOptions& options) {
  const auto eager = [&](const Point& at) { return derivatives(f, inputs, at, options.order); };
  try {
    return compare(
        f, inputs, options, [&]() -> Point { return compile(eager)(variables_in(inputs)); },
        "when compiled", "eagerly");
  } catch (const Error& error) {
    if (error.code() == ErrorCode::kNotCompilable) return {};
    throw;
  }
}

Agreement check_batched(const Function& f, const std::vector<Value>& inputs,
                        const CheckOptions& options) {
  StoredFunction stored(f, inputs);
  const Function dense = stored.function();
  Agreement report;
  for (const VmapOptions& mapping : mappings_of(stored.inputs())) {
    std::vector<Value> batches;
    for (const Tensor& x : stored.inputs()) {
      const bool is_mapped = mapping.in_dims[batches.size()].has_value();
      batches.emplace_back(!is_mapped ? x : stack({x, can_vary(x) ? x * (33.0 / 32) : x}));
    }
    const Function batched = [&](const Point& all) { return vmap(dense, all, mapping); };
    const Function loop = [&](const Point& all) { return looped(dense, all, mapping); };
    try {
      const auto other = [&] {
        return derivatives(batched, batches, variables_in(batches), options.order);
      };
      const Agreement one = compare(loop, batches, options, other, "under vmap", "in a loop");
      report = {std::max(report.error, one.error), one.fault};
      if (!report.ok()) break;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotCompilable) throw;
    }
  }
  return report;
}

Agreement check_against_cpu(const Function& f, const std::vector<Value>& inputs,
                            const CheckOptions& options) {
  const Device device = default_device();
  if (device.is_cpu()) return {};
  std::vector<Value> moved;
  moved.reserve(inputs.size());
  for (const Value& x : inputs) moved.push_back(x.storing(x.stored().detach().to(Device::cpu())));
  const auto on_device = [&] {
    const DeviceGuard there(device);
    return derivatives(f, inputs, variables_in(inputs), options.order);
  };
  const DeviceGuard here(Device::cpu());
  return compare(f, moved, options, on_device, text("on ", device).c_str(), "on the CPU");
}

}  // namespace twingrad::detail
