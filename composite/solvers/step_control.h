// Finds the steps of an adaptive method for `odeint`, on no tape.
#pragma once

#include <vector>

#include "twingrad/autograd/graph/closure.h"
#include "twingrad/composite/solvers/odeint.h"

namespace twingrad::detail {

/// For each interval between the times, the shares of it at which its steps begin, and then 1. The
/// body of `step` takes (y, t, h), and gives the next y and its error, which is of order 5 in h.
std::vector<std::vector<double>> find_steps(const Closure& step, const Tensor& y0,
                                            const Tensor& times, const OdeOptions& options);

}  // namespace twingrad::detail
