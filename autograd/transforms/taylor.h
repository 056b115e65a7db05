// Higher derivatives by forward mode. Nested passes cost 2ᵏ for order k, where these cost about k
// for a matrix product and k² for an elementwise op:
//
//   std::vector<Tensor> d = taylor(f, x, v, 4);    // d[4] is the fourth derivative along v
//   auto [u, du, lap] = laplacian(f, x);
//
// The function has one input and one output. The results are differentiable, as `TransformOptions`
// says.
#pragma once

#include <vector>

#include "twingrad/autograd/transforms/derivatives.h"

namespace twingrad {

/// Entry k, from 0 to `order`, is the k-th derivative of f(x + t v) for t, at t = 0. It is not
/// divided by k!. The order is at most 170.
std::vector<Tensor> taylor(const Function& f, const Tensor& x, const Tensor& v, int order,
                           const TransformOptions& options = {});

struct WithLaplacian {
  Tensor value;
  /// Has the dims of the value, then those of x.
  Tensor gradient;
  /// For each element of the value, the sum of its second derivatives for each element of x.
  Tensor laplacian;
};

/// For a real x. To treat each row of a batch as a point of its own, call this inside `vmap`.
WithLaplacian laplacian(const Function& f, const Tensor& x, const TransformOptions& options = {});

}  // namespace twingrad
