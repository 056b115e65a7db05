#include "twingrad/verify/check_compiled.h"

#include <algorithm>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/primitives/creation.h"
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

}  // namespace

CompiledReport check_compiled(const Function& f, const std::vector<Value>& inputs,
                              const CheckOptions& options) {
  Point point = stored_in(inputs);
  std::erase_if(point, [](const Tensor& x) { return !is_differentiable(x.dtype()); });
  const auto eager = [&](const Point& at) { return derivatives(f, inputs, at, options.order); };
  const auto evaluate = [&](const auto& g, const Point& at) {
    const GeneratorGuard same_draws{Generator(options.seed)};
    return g(at);
  };
  const auto rerun = [&](const Disturbance& disturbance) {
    return numbers_of(evaluate(eager, disturbed(point, disturbance)));
  };

  CompiledReport report;
  const GradModeGuard recording(true);
  for (const Backward path : {Backward::kKernel, Backward::kComposite}) {
    const BackwardGuard scope(path);
    const Point expected = evaluate(eager, point);
    Numbers replayed;
    try {
      replayed = numbers_of(evaluate(compile(eager), point));
    } catch (const Error& error) {
      if (error.code() == ErrorCode::kNotCompilable) return {};
      throw;
    }
    DType precision = kFloat64;
    for (const Point* tensors : {&expected, static_cast<const Point*>(&point)}) {
      for (const Tensor& x : *tensors) {
        if (is_differentiable(x.dtype()) && epsilon(x.dtype()) > epsilon(precision))
          precision = x.dtype();
      }
    }
    const Numbers reference = numbers_of(expected);
    Tolerance tolerance(reference, precision, rerun);
    const std::vector<std::size_t> wrong = tolerance.outliers(replayed);
    report.error = std::max(report.error.value_or(0), tolerance.relative_error(replayed));
    if (wrong.empty()) continue;
    report.fault =
        text("among its outputs and derivatives, number ", wrong[0], " is ", replayed[wrong[0]],
             " when compiled, but ", reference[wrong[0]], " eagerly");
    break;
  }
  return report;
}

}  // namespace twingrad::detail
