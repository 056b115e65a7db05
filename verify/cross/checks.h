// More ways to a derivative, besides the twins: a replay by `compile`, the transforms, and another
// device. Each is held against the plain way, on both paths.
#pragma once

#include <vector>

#include "twingrad/verify/gradcheck.h"

namespace twingrad::detail {

/// The outputs, and the derivatives up to `options.order`. The inputs that are not floating or
/// complex are captured. Nothing is compared if floating values decide a shape.
CrossCheck check_compiled(const Function& f, const std::vector<Value>& inputs,
                          const CheckOptions& options);

/// The same for inputs on the default device. On the CPU itself, there is nothing to compare.
CrossCheck check_against_cpu(const Function& f, const std::vector<Value>& inputs,
                             const CheckOptions& options);

/// `vmap` against the loop, forward against reverse mode, `taylor` and `laplacian` against nested
/// backward passes, and a sparse Jacobian against the dense one. `variables` are the positions of
/// the inputs to differentiate for.
std::vector<CrossCheck> check_transforms(const Function& f, const std::vector<Tensor>& inputs,
                                         const std::vector<std::size_t>& variables,
                                         const CheckOptions& options);

}  // namespace twingrad::detail
