// The mean of a result over the samples of a batch, taken as early as it can be.
#pragma once

#include "twingrad/autograd/graph/equations.h"

namespace twingrad::detail {

/// Equations for batches of `size` samples, in which that result is its mean over the samples. The
/// mean of an affine op is that op of the mean, so such ops run once, not for each sample.
Equations with_mean_of(Equations equations, std::size_t result, std::int64_t size);

}  // namespace twingrad::detail
