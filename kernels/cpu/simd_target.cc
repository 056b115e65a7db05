#include "twingrad/kernels/cpu/simd_target.h"

#include <hwy/targets.h>

namespace twingrad {

std::string simd_target() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().front()); }

}  // namespace twingrad
