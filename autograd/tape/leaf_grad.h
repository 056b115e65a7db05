// The gradient that a leaf holds. Any thread may call these. It is never pending, or threads that
// share a leaf would have to wait for each other's work.
#pragma once

#include "twingrad/autograd/tape/node.h"

namespace twingrad::detail {

/// Undefined if there is none.
Array grad_of(Node& leaf);
void assign_grad(Node& leaf, const Array& gradient);
/// Adds the old gradient into `gradient`, which then takes its place. This allocates nothing and
/// uses no other thread, so it cannot fail on a device that has a kernel for `add`.
void accumulate_grad(Node& leaf, const Array& gradient);

}  // namespace twingrad::detail
