// What the adapter's files share.
#pragma once

#include <cuda_runtime_api.h>

#include <cstdint>

#include "twingrad/kernels/cuda/toolkit.h"

namespace twingrad::detail::gpu::toolkit {

/// Throws unless `call` succeeded.
void require(cudaError_t status, const char* call);

inline constexpr int kMostDevices = 64;

int selected();
/// Of the selected device.
int attribute(cudaDeviceAttr name);
/// The calling thread's, on the selected device.
cudaStream_t stream();

/// On the calling thread's stream.
cudaLaunchConfig_t config_for(const Blocks& blocks);
/// Likewise, with only as many thread blocks as can run at once, so that they may wait for each
/// other.
cudaLaunchConfig_t cooperative_config_for(const Blocks& blocks, const void* kernel);

/// Frees the workspace that matrix products have kept for the calling thread's stream.
void release_workspace();

/// Device memory for a library's use, which is freed in the order of the stream.
class Workspace {
 public:
  explicit Workspace(std::size_t bytes);
  ~Workspace();
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;

  /// Never null, and aligned to 256 bytes.
  void* get() const { return block_; }

 private:
  void* block_;
};

}  // namespace twingrad::detail::gpu::toolkit
