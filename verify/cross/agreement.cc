#include "twingrad/verify/cross/agreement.h"

#include <algorithm>
#include <cmath>

#include "twingrad/autograd/observe/twin_check.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {
namespace {

DType coarsest(const Point& tensors, DType precision) {
  for (const Tensor& x : tensors) {
    if (is_differentiable(x.dtype())) precision = coarser(x.dtype(), precision);
  }
  return precision;
}

}  // namespace

Point derivatives(const Function& f, std::vector<Value> inputs, const Point& point, int order) {
  Point leaves;
  for (Value& x : inputs) {
    if (!can_vary(x.stored())) continue;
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
  std::erase_if(point, [](const Tensor& x) { return !can_vary(x); });
  return point;
}

void compare(CrossCheck& check, const Point& point, const Way& other, const Way& plain,
             std::uint64_t seed, bool differs_in_method) {
  const auto run = [&](const Way& way, const Point& at) {
    const GeneratorGuard same_draws{Generator(seed)};
    return way.run(at);
  };
  const GradModeGuard recording(true);
  for (const Backward path : {Backward::kKernel, Backward::kComposite}) {
    if (!check.fault.empty()) return;
    const BackwardGuard scope(path);
    const Point expected = run(plain, point);
    const Numbers reference = numbers_of(expected);
    const Numbers found = numbers_of(run(other, point));
    if (found.size() != reference.size()) {
      check.fault = text("there are ", found.size(), " numbers ", other.name, ", but ",
                         reference.size(), " ", plain.name);
      return;
    }
    const auto rerun = [&](const Disturbance& disturbance) {
      Numbers numbers = numbers_of(run(plain, disturbed(point, disturbance)));
      if (!differs_in_method) return numbers;
      const Numbers others = numbers_of(run(other, disturbed(point, disturbance)));
      for (std::size_t i = 0; i < numbers.size(); ++i) numbers[i] += others[i] - found[i];
      return numbers;
    };
    const DType precision = coarsest(point, coarsest(expected, kFloat64));
    Tolerance tolerance(reference, precision, rerun);
    std::vector<std::size_t> wrong = tolerance.outliers(found);
    // Two methods have other intermediates, and in so narrow a range only one's may overflow.
    if (differs_in_method && precision == kFloat16)
      std::erase_if(wrong, [&](std::size_t i) { return !std::isfinite(found[i] - reference[i]); });
    check.error =
        std::max(check.error.value_or(0), tolerance.relative_error(found, 0, found.size()));
    if (wrong.empty()) continue;
    const auto [value, instead] = contrasted(found[wrong[0]], reference[wrong[0]]);
    check.fault = text("number ", wrong[0], " of those compared is ", value, " ", other.name,
                       ", but ", instead, " ", plain.name);
  }
}

}  // namespace twingrad::detail
