// Suites whose names start with Gpu need `--device=cuda`.
#pragma once

#include "tests/support/support.h"

namespace twingrad {

class Gpu : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu.is_cpu()) GTEST_SKIP() << "needs --device=cuda";
  }

  const Device cpu = Device::cpu();
  const Device gpu = default_device();
};

}  // namespace twingrad
