#pragma once

#include <optional>

#include "twingrad/core/device.h"

namespace twingrad {

/// What CTest takes for a skipped test.
inline constexpr int kSkipped = 77;

/// Reads the flags that GoogleTest has left, and returns the device of `--device`. Empty, after
/// saying why, if the machine does not have it.
std::optional<Device> device_under_test(int argc, char** argv);

}  // namespace twingrad
