// A sum, a difference or a product of slices and broadcast arrays, which reads them where they lie.
#pragma once

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/merged_dims.h"

namespace twingrad::detail::cpu {

/// Returns false, having done nothing, for another op, or where the operands have no long lines.
bool run_on_lines(const BlockKernel& kernel, Arrays in, const Array& y);

}  // namespace twingrad::detail::cpu
