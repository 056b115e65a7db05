// The op behind `root` and `linear_solve`. It finds the real x with f(x, θ) = 0 from a guess, or
// with f(x, θ) = b for a linear f. Its inputs are that guess or b, then θ, then what the
// preconditioner captures. Its rules solve systems with the Jacobian by the same op.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/graph/body.h"
#include "twingrad/composite/solvers/krylov.h"
#include "twingrad/composite/solvers/newton.h"
#include "twingrad/composite/solvers/root.h"

namespace twingrad::detail {

struct ImplicitProblem {
  SharedBody f;
  /// It may be null.
  SharedBody preconditioner;
  JacobianKind kind;
  KrylovSettings krylov;
  /// Empty for a linear f.
  std::optional<NewtonSettings> newton{};
  /// x is so many independent systems, one after another. Only dense ones come in batches.
  std::int64_t systems = 1;
};

Tensor solve_implicitly(const ImplicitProblem& problem, const TensorVector& inputs);

}  // namespace twingrad::detail
