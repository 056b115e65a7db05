#include "twingrad/kernels/cpu/simd_target.h"

#include <hwy/targets.h>

namespace twingrad {

#ifdef HWY_NEON_WITHOUT_AES
static_assert(HWY_NEON_WITHOUT_AES == HWY_NEON << 1, "cmake/library.cmake names it so");
#endif

// As in Highway's dispatch, the lowest bit is the best target, and the static target serves if the
// machine reports none that was built. An ARM without AES does that, though it runs our NEON code.
std::string simd_target() {
  const std::int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
  return hwy::TargetName(usable != 0 ? usable & -usable : HWY_STATIC_TARGET);
}

}  // namespace twingrad
