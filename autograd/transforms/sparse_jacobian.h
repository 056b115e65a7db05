// Jacobians and Hessians that are mostly zeros, for the cost of a few passes:
//
//   SparseJacobian jac = sparse_jacobian(residual, u);    // finds the pattern, once
//   u = u - solve(jac(u), residual(u));                   // one step of Newton's method
//
// Columns that share no row get one colour, and one forward pass gives them all. Rows that are much
// longer than the others come from backward passes in the same way.
#pragma once

#include <cstdint>
#include <memory>

#include "twingrad/autograd/transforms/derivatives.h"

namespace twingrad {
namespace detail {
struct JacobianPlan;
}

struct SparseJacobianOptions {
  /// [elements of the output, elements of x]. Without it, the pattern is found from the function's
  /// ops, and holds for all values of x. The function may then not read x on the host.
  SparsePattern pattern{};
  /// Whether each call spends one more pass on checking that no entry lies outside the pattern.
  bool check_pattern = true;
};

class SparseJacobian {
 public:
  explicit SparseJacobian(std::shared_ptr<const detail::JacobianPlan> plan)
      : plan_(std::move(plan)) {}

  /// Runs the function at an x of the first one's shape, and gives a CSR matrix. If the check finds
  /// an entry outside a given pattern, that is an error. A found pattern is found again.
  SparseTensor operator()(const Tensor& x, const TransformOptions& options = {}) const;

  const SparsePattern& pattern() const;
  /// The number of passes that the entries take.
  std::int64_t colors() const;

 private:
  std::shared_ptr<const detail::JacobianPlan> plan_;
};

/// For a real function of one real input. The result keeps a copy of `f`.
SparseJacobian sparse_jacobian(const Function& f, const Tensor& x,
                               const SparseJacobianOptions& options = {});
/// The Jacobian of the gradient, for a function whose output is one number.
SparseJacobian sparse_hessian(const Function& f, const Tensor& x,
                              const SparseJacobianOptions& options = {});

}  // namespace twingrad
