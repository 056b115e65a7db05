// Solutions of equations, with derivatives of every order for all that the equation's function
// captures. Those come from the implicit function theorem: with J for the Jacobian of f at the
// solution, dx = -J⁻¹ df. So they cost one linear solve, and no iterate is kept.
//
// The function is recorded, with the limits of one for `vmap`. It maps a float32, float64 or
// complex tensor to another like it. A solver that does not converge throws
// `ErrorCode::kNotConverged`.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct LinearSolveOptions {
  /// For a symmetric or Hermitian system, which takes conjugate gradients for as long as it proves
  /// definite. Any other takes restarted GMRES.
  bool symmetric = false;
  /// A linear function that is near the inverse. It is symmetric and definite if the system is.
  std::optional<Function> preconditioner{};
  /// For |b - A x| / |b|. By default, the residual must fall until it is mere rounding.
  std::optional<double> tolerance{};
  /// By default, ten for each unknown, and 1,000 at least.
  std::optional<std::int64_t> max_iterations{};
  /// How many vectors GMRES keeps. By default 50, and more where it is slow and they are short.
  std::optional<std::int64_t> restart{};
};

/// The x with `apply(x)` = b, for a linear function.
Tensor linear_solve(const Function& apply, const Tensor& b, const LinearSolveOptions& options = {});

/// How systems with the Jacobian are solved: by forming it, by forming it as `sparse_jacobian`
/// does, or by `linear_solve`.
enum class JacobianKind { kDense, kSparse, kMatrixFree };

struct RootOptions {
  /// By default, dense for up to 1,000 unknowns, and matrix-free beyond that or with a
  /// preconditioner.
  std::optional<JacobianKind> jacobian{};
  /// For the largest element of f(x). By default, each must fall until it is mere rounding.
  std::optional<double> tolerance{};
  std::int64_t max_iterations = 100;
  bool line_search = true;
  /// In place of Newton's method: any function from the guess to the root, which runs on no tape.
  /// Its answer must meet the tolerance or, without one, be right to about three digits.
  std::optional<Function> solver{};
  /// For a matrix-free Jacobian.
  LinearSolveOptions linear{};
};

/// An x with f(x) = 0. It has no derivative for the guess.
Tensor root(const Function& f, const Tensor& guess, const RootOptions& options = {});

}  // namespace twingrad
