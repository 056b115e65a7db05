#include "tests/support/device_flag.h"

#include <iostream>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "twingrad/core/error.h"
#include "twingrad/kernels/cuda/load.h"

ABSL_FLAG(std::string, device, "cpu", "the default device of the tests: cpu, cuda or cuda:N");

namespace twingrad {

std::optional<Device> device_under_test(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  try {
    return load_device(absl::GetFlag(FLAGS_device));
  } catch (const Error& error) {
    // A module that does not load is a fault, not a missing GPU.
    if (!std::string(error.what()).starts_with("Device::cuda")) throw;
    std::cout << "Skipped: " << error.what() << "\n";
    return std::nullopt;
  }
}

}  // namespace twingrad
