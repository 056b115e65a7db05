// The forward sweep. It runs a `Plan` from its targets to its outputs, and frees each derivative
// after its last use. The tape stays as it is, and no hook runs.
#pragma once

#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/tape/series.h"

namespace twingrad::detail {

/// For each output, its derivatives up to `order` along the line inputs + t tangents. A tangent is
/// undefined, or like its input, which is then on the tape. The results are recorded if the grad
/// mode is on.
std::vector<Series> sweep_forward(const TensorVector& outputs, const TensorVector& inputs,
                                  const TensorVector& tangents, int order);

}  // namespace twingrad::detail
