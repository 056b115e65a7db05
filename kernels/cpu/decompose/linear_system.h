// A square matrix that is balanced, factorized, and judged by an estimate of its condition number.
#pragma once

#include <string>
#include <utility>

#include "twingrad/kernels/cpu/decompose/lu.h"
#include "twingrad/kernels/cpu/decompose/scaling.h"

namespace twingrad::detail::cpu {

/// M is a `Dense` or a `Sparse` matrix.
template <class M>
struct LinearSystem {
  using T = typename M::Scalar;

  /// Under the first scaling that leaves it well conditioned, or else the best one.
  static LinearSystem of(const M& a);

  /// A matrix that is not finite is not singular: its solutions are what arithmetic makes of it.
  bool is_singular() const;
  [[noreturn]] void refuse(const std::string& name) const;

  Dense<T> solve(const Dense<T>& b, bool adjoint) const;
  /// The same for `balanced`.
  Dense<T> solve_balanced(const Dense<T>& b, bool adjoint) const;

  Scaling scaling;
  M balanced;
  decltype(lu_of(std::declval<M>())) lu;
  /// Of `balanced` in the 1-norm, or a bound if it is small. NaN if that is not finite.
  double condition;
};

}  // namespace twingrad::detail::cpu
