// The kernels that only the CPU has.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// For an op with the trait `kOnHost`: copies the inputs to the host, and the results back.
const Kernel& through_host(const Op& op);

}  // namespace twingrad::detail
