// Taylor mode through one node of the tape: all the derivatives of its outputs along a line, up to
// some order, from those of its inputs.
#pragma once

#include <vector>

#include "twingrad/autograd/tape/tangents.h"

namespace twingrad::detail {

/// Entry k - 1 is the k-th derivative, and an undefined one is zero. A constant has no entries.
using Series = std::vector<Tensor>;

/// Each input that varies has `order` entries. Needs the grad mode on.
std::vector<Series> series_through(const HeldNode& held, const std::vector<Series>& inputs,
                                   int order);

}  // namespace twingrad::detail
