#include "twingrad/kernels/cuda/toolkit/nvrtc.h"

#include <nvrtc.h>

#include <iterator>

#include "absl/cleanup/cleanup.h"
#include "twingrad/core/fail.h"

namespace twingrad::detail::gpu::toolkit {
namespace {

constexpr const char* kEntry = R"(
extern "C" __global__ void run_fused(long long count, const __grid_constant__ Words words) {
  const long long threads = 1LL * gridDim.x * blockDim.x;
  for (long long i = 1LL * blockIdx.x * blockDim.x + threadIdx.x; i < count; i += threads) {
    fused::run(i, words.at);
  }
}
)";

void require(nvrtcResult status, const char* call) {
  if (status != NVRTC_SUCCESS)
    fail(ErrorCode::kDevice, call, " failed: ", nvrtcGetErrorString(status));
}

std::string log_of(nvrtcProgram program) {
  std::size_t size = 0;
  require(nvrtcGetProgramLogSize(program, &size), "nvrtcGetProgramLogSize");
  std::string log(size, '\0');
  require(nvrtcGetProgramLog(program, log.data()), "nvrtcGetProgramLog");
  return log.c_str();
}

}  // namespace

// Without contraction, a formula rounds as it does in its own kernel.
std::string cubin_for(const std::string& source, std::size_t word_count, int capability) {
  const std::string words = word_count <= kMostWordsByValue ? text("long long at[", word_count, "]")
                                                            : "const long long* at";
  const std::string whole = text(source, "struct Words { ", words, "; };", kEntry);
  const std::string architecture = text("--gpu-architecture=sm_", capability);
  const char* const options[] = {architecture.c_str(), "--std=c++20", "--fmad=false",
                                 "--device-as-default-execution-space", "-DTG_DEVICE=__device__"};

  nvrtcProgram program = nullptr;
  require(nvrtcCreateProgram(&program, whole.c_str(), "fused.cu", 0, nullptr, nullptr),
          "nvrtcCreateProgram");
  const absl::Cleanup destroy = [&program] { nvrtcDestroyProgram(&program); };
  if (const nvrtcResult status = nvrtcCompileProgram(program, std::size(options), options);
      status != NVRTC_SUCCESS) {
    fail(ErrorCode::kDevice, "NVRTC cannot compile a fused group: ", nvrtcGetErrorString(status),
         "\n", log_of(program));
  }
  std::size_t size = 0;
  require(nvrtcGetCUBINSize(program, &size), "nvrtcGetCUBINSize");
  std::string cubin(size, '\0');
  require(nvrtcGetCUBIN(program, cubin.data()), "nvrtcGetCUBIN");
  return cubin;
}

}  // namespace twingrad::detail::gpu::toolkit
