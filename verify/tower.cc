#include "twingrad/verify/tower.h"

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/derivatives.h"
#include "twingrad/core/random.h"
#include "twingrad/verify/segment.h"

namespace twingrad::detail {

Numbers numbers_of(const std::vector<Tensor>& tensors) {
  const Segments segments = segments_of(tensors);
  Numbers all;
  all.reserve(segments.empty() ? 0 : segments.back().end + segments.size());
  for (const Tensor& x : tensors) append_numbers(x, all);
  return all;
}

Point widest(const Point& point) {
  Point wide;
  for (const Tensor& x : point) wide.push_back(x.defined() ? cast(x, widest_type(x.dtype())) : x);
  return wide;
}

Point disturbed(const Point& point, const Disturbance& disturbance) {
  Point copy;
  for (const Tensor& x : point) copy.push_back(disturbance.copy_of(x));
  return copy;
}

Tower::Tower(const Function& f, std::size_t inputs, std::vector<std::size_t> variables,
             std::uint64_t seed, CheckProgress progress)
    : f_(f),
      seed_(seed),
      variables_{std::move(variables)},
      ends_{inputs},
      progress_(std::move(progress)) {}

void Tower::add_level(std::size_t count) {
  std::vector<std::size_t> next = variables_.back();
  for (std::size_t i = 0; i < count; ++i) next.push_back(ends_.back() + i);
  variables_.push_back(std::move(next));
  ends_.push_back(ends_.back() + count);
}

std::vector<Tensor> Tower::evaluate(const Point& point, int level, Route route) {
  ++evaluations_;
  if (progress_) progress_(text(stage_, ": evaluation ", evaluations_));
  std::optional<Disturbance> unfused;
  if (route.is_unfused) unfused.emplace(Noise());
  const GradModeGuard recording(true);
  const BackwardGuard path(route.path);
  const GeneratorGuard same_draws{Generator(seed_)};
  Point leaves = point;
  for (const std::size_t i : variables(std::max(level, 1))) {
    leaves[i] = point[i].detach().requires_grad_();
  }
  std::vector<Tensor> values =
      f_({leaves.begin(), leaves.begin() + static_cast<std::ptrdiff_t>(input_count())});
  std::erase_if(values,
                [](const Tensor& y) { return !y.defined() || !is_differentiable(y.dtype()); });

  for (int pass = 1; pass <= level; ++pass) {
    if (first_cotangent(pass) + values.size() != ends_[pass]) {
      fail(ErrorCode::kInvalidArgument,
           "the number of the function's outputs changes between calls");
    }
    Point variables;
    for (const std::size_t i : this->variables(pass)) variables.push_back(leaves[i]);
    const auto cotangents = leaves.begin() + static_cast<std::ptrdiff_t>(first_cotangent(pass));
    values = pull_back(values, variables, {cotangents, cotangents + std::ssize(values)},
                       pass < level || route.create_graph);
  }
  return values;
}

}  // namespace twingrad::detail
