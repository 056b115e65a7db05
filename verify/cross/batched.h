#pragma once

#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

/// `vmap` against the loop, for the outputs and two orders of derivatives: with all the floating
/// inputs mapped, with the indices too, and with each of the first few alone. Samples differ a
/// little in their floating values. A function that draws random numbers is not compared.
CrossCheck check_batched(const Function& f, const std::vector<Tensor>& inputs,
                         const CheckOptions& options);

}  // namespace twingrad::detail
