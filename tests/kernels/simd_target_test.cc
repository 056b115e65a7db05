#include <hwy/targets.h>

#include <cstdlib>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// Highway 1.0.3 reports no NEON on an ARM without AES, and we never build SSSE3.
TEST(SimdKernelDeathTest, AMachineThatReportsNoneOfOurTargetsStillHasAName) {
  const auto exit_after_asking = [] {
    hwy::SetSupportedTargetsForTest(HWY_SSSE3);
    std::_Exit(simd_target().empty() || simd_target() == "Unknown" ? 1 : 0);
  };
  EXPECT_EXIT(exit_after_asking(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace twingrad
