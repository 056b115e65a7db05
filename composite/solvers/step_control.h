// Finds the steps of an adaptive method for `odeint`, on no tape.
#pragma once

#include <vector>

#include "twingrad/autograd/graph/closure.h"
#include "twingrad/composite/solvers/odeint.h"

namespace twingrad::detail {

/// For each interval between the times, the shares of it at which its steps begin, and then 1. The
/// body of `step` takes (y, t, h), and gives the next y and its error, which is of order 5 in h.
/// It captures the same tensors as `slope`, whose body takes (t, y).
std::vector<std::vector<double>> find_steps(const Closure& step, const Body& slope,
                                            const Tensor& y0, const Tensor& times,
                                            const OdeOptions& options);

}  // namespace twingrad::detail
