// `twingrad::cuda`, linked as a user links it.
#include <cuda_runtime_api.h>

#include <thread>

#include "tests/support/support.h"
#include "twingrad/kernels/cuda/cuda.h"

namespace twingrad {
namespace {

TEST(Toolkit, AMissingGpuOrDriverIsAClearError) {
  EXPECT_FAILS(Device::cuda(cuda::device_count()), kDevice, "Device::cuda", "GPU");
  EXPECT_FAILS(Device::cuda(-1), kDevice, "Device::cuda", "GPU");
  EXPECT_FAILS(cuda::empty_cache(Device::cpu()), kDevice, "empty_cache", "expected a GPU");
}

class ToolkitOnGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (cuda::device_count() == 0) GTEST_SKIP() << "needs a GPU";
    gpu = Device::cuda();
  }

  Device gpu;
};

TEST_F(ToolkitOnGpu, TheManualsNetworkRunsThere) {
  namespace tg = twingrad;
#include "manual/gpu_1.inc"
  EXPECT_EQ(net.parameters()[0].device(), gpu);
  net.to(Device::cpu());
  EXPECT_TRUE(is_close(y, net(x.to(Device::cpu())), 1e-4, 1e-5));
}

TEST_F(ToolkitOnGpu, WorkStaysInOrderAcrossTheHostsStream) {
  cudaStream_t stream = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  Tensor x = zeros({1 << 24}, {.device = gpu});
  for (int round = 0; round < 20; ++round) {
    x = x + 1;
    const cuda::StreamGuard guard(gpu, stream);
    EXPECT_EQ(cuda::current_stream(gpu), stream);
    x = x + 1;
  }
  EXPECT_EQ(cuda::current_stream(gpu), nullptr);
  EXPECT_TRUE(has_values(stack({amin(x), amax(x)}), {40, 40}));
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST_F(ToolkitOnGpu, ProductsKeepAllOfFloat32UnlessAskedNotTo) {
  const Tensor x = full({256, 256}, 1 + 0x1p-20, {.device = gpu});
  const Tensor identity = eye(256, {.device = gpu});
  EXPECT_TRUE(is_close(matmul(x, identity), x));
  const cuda::Tf32Guard faster;
  EXPECT_TRUE(is_close(matmul(x, identity), x, 1e-3));
}

TEST_F(ToolkitOnGpu, UsesTheHostsOwnDeviceMemory) {
  void* memory = nullptr;
  ASSERT_EQ(cudaMalloc(&memory, 2 * sizeof(float)), cudaSuccess);
  const Tensor x =
      from_blob(static_cast<float*>(memory), {2}, {.device = gpu, .deleter = cudaFree});
  x.fill_(3);
  float seen[2] = {};
  ASSERT_EQ(cudaMemcpy(seen, memory, sizeof(seen), cudaMemcpyDeviceToHost), cudaSuccess);
  EXPECT_THAT(seen, testing::Each(3));
}

TEST_F(ToolkitOnGpu, LeavesTheHostsChoiceOfDeviceAlone) {
  const int last = cuda::device_count() - 1;
  ASSERT_EQ(cudaSetDevice(last), cudaSuccess);
  Tensor x = ones({3}, {.device = gpu});
  int now = -1;
  ASSERT_EQ(cudaGetDevice(&now), cudaSuccess);
  EXPECT_EQ(now, last);
  std::thread([&] { x = x * 2; }).join();
  cuda::empty_cache(gpu);
  EXPECT_TRUE(has_values(x, {2, 2, 2}));
}

}  // namespace
}  // namespace twingrad
