// Reductions that are defined from the primitive ones.
#pragma once

#include "twingrad/autograd/primitives/reduction.h"

namespace twingrad {

struct VarOptions {
  /// The divisor is the number of elements less this.
  double correction = 1;
  bool keepdim = false;
};

struct NormalizeOptions {
  double p = 2;
  Dims dim = 1;
  double eps = 1e-12;
};

Tensor var(const Tensor& x, const Dims& dims = {}, const VarOptions& options = {});
/// Of a constant, it is 0 with all derivatives 0.
Tensor std(const Tensor& x, const Dims& dims = {}, const VarOptions& options = {});

/// The vector p-norm, scaled so that no power leaves the range; `p` may be 0, negative or infinite.
/// At zeros all its derivatives are 0, but the square of the 2-norm keeps its curvature.
Tensor norm(const Tensor& x, double p = 2, const Dims& dims = {},
            const ReduceOptions& options = {});

/// x / max(norm(x), eps).
Tensor normalize(const Tensor& x, const NormalizeOptions& options = {});

Tensor any(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});
Tensor all(const Tensor& x, const Dims& dims = {}, const ReduceOptions& options = {});

}  // namespace twingrad
