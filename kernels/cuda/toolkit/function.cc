// Loading and starting what NVRTC has compiled.
#include <optional>

#include "twingrad/kernels/cuda/toolkit.h"
#include "twingrad/kernels/cuda/toolkit/nvrtc.h"
#include "twingrad/kernels/cuda/toolkit/runtime.h"

namespace twingrad::detail::gpu::toolkit {
namespace {

class LoadedFunction final : public Function {
 public:
  explicit LoadedFunction(std::string code) : code_(std::move(code)) {
    cudaLibrary_t library = nullptr;
    require(cudaLibraryLoadData(&library, code_.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
            "cudaLibraryLoadData");
    require(cudaLibraryGetKernel(&kernel_, library, "run_fused"), "cudaLibraryGetKernel");
  }

  void launch(const Blocks& blocks, std::span<const std::int64_t> words) const override {
    std::int64_t count = blocks.count;
    int lane_bits = blocks.lane_bits();
    int bytes = blocks.aligned_bytes();
    void* arguments[] = {&count, &lane_bits, &bytes, const_cast<std::int64_t*>(words.data())};
    std::optional<Workspace> table;
    void* address = nullptr;
    if (words.size() > kMostWordsByValue) {
      address = table.emplace(words.size_bytes()).get();
      upload(address, words.data(), words.size_bytes());
      arguments[3] = &address;
    }
    const cudaLaunchConfig_t config = config_for(blocks);
    require(cudaLaunchKernelExC(&config, kernel_, arguments), "starting a fused kernel");
  }

 private:
  std::string code_;  // The driver may load it only at the first launch.
  cudaKernel_t kernel_ = nullptr;
};

}  // namespace

bool can_compile() { return true; }

std::unique_ptr<Function> compile(const std::string& source, std::size_t word_count) {
  const int capability = 10 * attribute(cudaDevAttrComputeCapabilityMajor) +
                         attribute(cudaDevAttrComputeCapabilityMinor);
  return std::make_unique<LoadedFunction>(code_for(source, word_count, capability));
}

}  // namespace twingrad::detail::gpu::toolkit
