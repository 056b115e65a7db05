#include "twingrad/verify/cross_checks.h"

#include <algorithm>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms.h"
#include "twingrad/core/random.h"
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
