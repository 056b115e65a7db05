// Iterative solvers for a real linear system that is given as a function.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad::detail {

using LinearMap = std::function<Tensor(const Tensor&)>;

/// As in `LinearSolveOptions`.
struct KrylovSettings {
  bool symmetric = false;
  std::optional<double> tolerance{};
  std::optional<std::int64_t> max_iterations{};
  std::optional<std::int64_t> restart{};
  /// A relative residual that will do, even if the tolerance asks for less.
  double enough = 0;
};

/// For vectors. `precondition` may be empty. The result is NaN if `b` is not finite.
Tensor krylov_solve(const LinearMap& apply, const LinearMap& precondition, const Tensor& b,
                    const KrylovSettings& settings);

}  // namespace twingrad::detail
