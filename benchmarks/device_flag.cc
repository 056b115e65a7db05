#include "device_flag.h"

#include <cstdio>
#include <stdexcept>
#include <string>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "twingrad/kernels/cuda/load.h"

ABSL_FLAG(std::string, device, "cpu", "cpu, cuda or cuda:N");

int on_chosen_device(int argc, char** argv, const std::function<int()>& body) {
  const std::vector<char*> words = absl::ParseCommandLine(argc, argv);
  try {
    if (words.size() > 1) throw std::invalid_argument(std::string("unexpected ") + words[1]);
    const twingrad::DeviceGuard device(twingrad::load_device(absl::GetFlag(FLAGS_device)));
    return body();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 2;
  }
}
