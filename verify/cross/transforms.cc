// The transforms against their twins. All but `vmap` are compared in random directions and with
// random weights, as a few numbers, so that the cost does not grow with the square of the size.
#include <algorithm>
#include <array>

#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/reduction.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/primitives/unary.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/transforms/sparse_jacobian.h"
#include "twingrad/autograd/transforms/taylor.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/random.h"
#include "twingrad/verify/cross/agreement.h"
#include "twingrad/verify/cross/batched.h"
#include "twingrad/verify/cross/checks.h"

namespace twingrad::detail {
namespace {

constexpr int kTaylorOrder = 4;
constexpr std::int64_t kMostJacobianEntries = std::int64_t{1} << 22;

Tensor real_dot(const Tensor& weights, const Tensor& x) {
  const DType wide = widest_type(x.dtype());
  return sum(real(conj(cast(weights, wide)) * cast(x, wide)));
}

Point random_like(const Point& tensors) {
  Point drawn;
  for (const Tensor& x : tensors) drawn.push_back(randn_like(x));
  return drawn;
}

class TransformChecker {
 public:
  TransformChecker(const Function& f, const Point& inputs,
                   const std::vector<std::size_t>& variables, const CheckOptions& options)
      : f_(f), inputs_(inputs), variables_(variables), options_(options) {
    for (const std::size_t i : variables) point_.push_back(inputs[i].detach());
    const Point outputs = outputs_at(variables_at(point_));
    // An output that is not finite gets the weight 0, so that the others can still be judged.
    for (const Tensor& y : outputs) weights_.push_back(where(isfinite(y), randn_like(y), 0));
    directions_ = {random_like(point_), random_like(point_)};
  }

  CrossCheck forward() const {
    CrossCheck check{"forward vs reverse"};
    // A derivative that is recorded may take another way, and has derivatives of its own.
    for (int order = 0; order < std::min(options_.order, 2); ++order) {
      const auto products = [&](bool is_forward, const Point& at) {
        const Function one_way = [&](const Point& x) {
          return is_forward ? forward_products(x, order > 0) : reverse_products(x, order > 0);
        };
        return derivatives(one_way, {at.begin(), at.end()}, at, order);
      };
      compare_ways(check, {"by forward mode", [&](const Point& at) { return products(true, at); }},
                   {"by reverse mode", [&](const Point& at) { return products(false, at); }});
    }
    return check;
  }

  CrossCheck taylor() const {
    CrossCheck check{"taylor vs nested"};
    for (int order = kTaylorOrder; order > 1 && !check.error && check.fault.empty(); --order) {
      compare_ways(
          check, {"by taylor or laplacian", [&](const Point& at) { return by_taylor(at, order); }},
          {"by nested backward passes", [&](const Point& at) { return by_nesting(at, order); }});
    }
    return check;
  }

  CrossCheck pattern() const {
    CrossCheck check{"pattern vs dense"};
    const std::int64_t columns = count_of(point_);
    if (columns == 0 || columns * count_of(weights_) > kMostJacobianEntries) return check;
    const Tensor origin = zeros({columns}, {kFloat64, point_[0].device()});
    // The pattern is found at other values than those at which it is used.
    const auto sparse = [&](const Point& at) {
      const SparseJacobian plan =
          sparse_jacobian(flattened(at), offset_from(at), {.check_pattern = false});
      const GeneratorGuard same_draws{Generator(options_.seed)};
      return Point{to_dense(plan(origin, {.create_graph = false}))};
    };
    const auto dense = [&](const Point& at) {
      return Point{jacobian(flattened(at), origin, {.create_graph = false})};
    };
    compare_ways(check, {"in the sparse Jacobian", sparse}, {"in the dense one", dense});
    return check;
  }

 private:
  static std::int64_t count_of(const Point& tensors) {
    std::int64_t count = 0;
    for (const Tensor& x : tensors) count += x.numel();
    return count;
  }

  static Point variables_at(Point point) {
    for (Tensor& x : point) x = x.detach().requires_grad_();
    return point;
  }

  // A derivative or a transform that the function does not have is not compared.
  void compare_ways(CrossCheck& check, const Way& other, const Way& plain) const {
    if (point_.empty() || weights_.empty()) return;
    if (options_.progress) options_.progress(check.name);
    try {
      compare(check, point_, other, plain, options_.seed, /*differs_in_method=*/true);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::kNotCompilable && error.code() != ErrorCode::kNoGradient)
        throw;
    }
  }

  Point outputs_at(const Point& at) const {
    Point all = inputs_;
    for (std::size_t n = 0; n < at.size(); ++n) all[variables_[n]] = at[n];
    Point outputs = f_(all);
    std::erase_if(outputs, [](const Tensor& y) { return !can_vary(y); });
    return outputs;
  }

  // wᵀ J v for each input and output.
  Point forward_products(const Point& x, bool recorded) const {
    const Point y = outputs_at(x);
    Point products;
    for (std::size_t i = 0; i < x.size(); ++i) {
      const Point tangents = push_forward(y, {x[i]}, {directions_[0][i]}, recorded);
      for (std::size_t k = 0; k < y.size(); ++k)
        products.push_back(real_dot(weights_[k], where(weights_[k] == 0, 0, tangents[k])));
    }
    return products;
  }

  Point reverse_products(const Point& x, bool recorded) const {
    const Point y = outputs_at(x);
    Point products(x.size() * y.size());
    for (std::size_t k = 0; k < y.size(); ++k) {
      const Point gradients = pull_back({y[k]}, x, {weights_[k]}, recorded, Hooks::kSkip);
      for (std::size_t i = 0; i < x.size(); ++i)
        products[i * y.size() + k] = real_dot(directions_[0][i], gradients[i]);
    }
    return products;
  }

  // The weighted sum of the outputs, after steps of t[0] and t[1] in the two directions.
  Tensor on_plane(const Point& at, const Tensor& t) const {
    Point moved = at;
    for (std::size_t i = 0; i < at.size(); ++i) {
      const Tensor steps = cast(t, real_type(at[i].dtype()));
      for (const int n : {0, 1}) moved[i] = moved[i] + select(steps, 0, n) * directions_[n][i];
    }
    const Point y = outputs_at(moved);
    Tensor total = zeros({}, {kFloat64, t.device()});
    for (std::size_t k = 0; k < y.size(); ++k)
      total = total + real_dot(weights_[k], where(weights_[k] == 0, 0, y[k]));
    return total;
  }

  Tensor on_device(const std::vector<double>& values) const {
    return tensor(values, {2}).to(point_[0].device());
  }

  Point by_taylor(const Point& at, int order) const {
    const auto plane = [&](const Tensor& t) {
      const GeneratorGuard same_draws{Generator(options_.seed)};
      return on_plane(at, t);
    };
    const TransformOptions plain{.create_graph = false};
    Point found = twingrad::taylor(plane, on_device({0, 0}), on_device({1, 0}), order, plain);
    found[0] = laplacian(plane, on_device({0, 0}), plain).laplacian;
    return found;
  }

  Point by_nesting(const Point& at, int order) const {
    const GeneratorGuard same_draws{Generator(options_.seed)};
    const Tensor t = on_device({0, 0}).requires_grad_();
    const auto along = [&](const Tensor& y, int axis) {
      return select(pull_back({y}, {t}, {ones_like(y)}, true, Hooks::kSkip)[0], 0, axis);
    };
    Point found{on_plane(at, t)};
    for (int k = 1; k <= order; ++k) found.push_back(along(found.back(), 0));
    found[0] = found[2] + along(along(found[0], 1), 1);
    for (Tensor& y : found) y = y.detach();
    return found;
  }

  // From real changes of all the elements, as one vector, to all the outputs' numbers.
  Function flattened(const Point& at) const {
    return [this, &at](const Tensor& changes) {
      Point moved;
      std::int64_t first = 0;
      for (const Tensor& x : at) {
        const Tensor change = reshape(narrow(changes, 0, first, x.numel()), x.shape());
        moved.push_back(x + cast(change, real_type(x.dtype())));
        first += x.numel();
      }
      Point numbers;
      for (const Tensor& y : outputs_at(moved))
        numbers.push_back(flatten(is_complex(y.dtype()) ? real(y) + imag(y) / 3 : y));
      return cat(numbers);
    };
  }

  static Tensor offset_from(const Point& at) {
    Point parts;
    for (const Tensor& x : at) parts.push_back(flatten(cast(real(x), kFloat64)) / 32);
    return cat(parts);
  }

  const Function& f_;
  const Point& inputs_;
  const std::vector<std::size_t>& variables_;
  const CheckOptions& options_;
  Point point_;
  Point weights_;
  std::array<Point, 2> directions_;
};

}  // namespace

std::vector<CrossCheck> check_transforms(const Function& f, const std::vector<Tensor>& inputs,
                                         const std::vector<std::size_t>& variables,
                                         const CheckOptions& options) {
  const GeneratorGuard own_draws{Generator(options.seed)};
  const GradModeGuard recording(true);
  const TransformChecker checker(f, inputs, variables, options);
  return {check_batched(f, inputs, options), checker.forward(), checker.taylor(),
          checker.pattern()};
}

}  // namespace twingrad::detail
