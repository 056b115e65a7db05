#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <iostream>
#include <map>
#include <string>

#include "absl/flags/flag.h"
#include "tests/support/device_flag.h"
#include "twingrad/core/random.h"

ABSL_FLAG(std::string, simd, "",
          "AVX2, SSE4 or Scalar: runs as on a machine with no better target");

namespace {

// A test draws the same numbers whichever tests ran before it.
class Reseeder : public testing::EmptyTestEventListener {
  void OnTestStart(const testing::TestInfo& /*test*/) override { twingrad::manual_seed(0); }
};

}  // namespace

int main(int argc, char** argv) {
  testing::InitGoogleTest(&argc, argv);
  testing::UnitTest::GetInstance()->listeners().Append(new Reseeder);
  const std::optional<twingrad::Device> device = twingrad::device_under_test(argc, argv);
  if (!device) return twingrad::kSkipped;
  const twingrad::DeviceGuard on_device(*device);
  if (const std::string name = absl::GetFlag(FLAGS_simd); !name.empty()) {
    const std::map<std::string, std::int64_t> targets = {
        {"AVX2", HWY_AVX2}, {"SSE4", HWY_SSE4}, {"Scalar", HWY_SCALAR | HWY_EMU128}};
    if (!targets.contains(name)) {
      std::cerr << "--simd must be AVX2, SSE4 or Scalar, got " << name << "\n";
      return 2;
    }
    // The best target has the lowest bit, and a run without the flag tests that one.
    const std::int64_t narrower = hwy::SupportedTargets() & (hwy::SupportedTargets() - 1);
    if ((narrower & targets.at(name)) == 0) {
      std::cout << "Skipped: this machine lacks " << name << ", or has nothing better\n";
      return twingrad::kSkipped;
    }
    hwy::SetSupportedTargetsForTest(targets.at(name));
  }
  return RUN_ALL_TESTS();
}
