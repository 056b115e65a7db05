// How much of a function's result is rounding. That tells a solver when a residual or an error is
// as small as it can be, for each element at its own scale.
#pragma once

#include <cstddef>

#include "twingrad/autograd/graph/body.h"

namespace twingrad::detail {

/// For each element of the body's result, about how far it moves if the first `count` arguments,
/// and all that is computed from them, are off by a unit in the last place. Those arguments are
/// also off by a unit of a unit of their largest element, so that a 0 among them has some rounding
/// too.
Tensor rounding_of(const Body& f, const TensorVector& arguments, std::size_t count);

/// Likewise, how far it jumps within a few such units of the arguments.
Tensor jumps_of(const Body& f, const TensorVector& arguments, std::size_t count);

}  // namespace twingrad::detail
