// A partial sum can overflow where the result would not.
#pragma once

#include "twingrad/kernels/table.h"

namespace twingrad::detail::cpu {

/// Runs a dense kernel whose one output is homogeneous of this degree in its first input. Any
/// result that is not finite is taken again, from an input that a power of two has made small
/// enough.
void run_in_range(KernelFunction kernel, int degree, Arrays in, Arrays out, const Attrs& attrs);

template <KernelFunction Kernel, int Degree = 1>
void in_range(Arrays in, Arrays out, const Attrs& attrs) {
  run_in_range(Kernel, Degree, in, out, attrs);
}

}  // namespace twingrad::detail::cpu
