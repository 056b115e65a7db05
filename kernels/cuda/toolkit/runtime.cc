// Devices, streams and memory.
#include "twingrad/kernels/cuda/toolkit/runtime.h"

#include <algorithm>
#include <array>
#include <limits>
#include <mutex>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "twingrad/core/fail.h"
#include "twingrad/core/pending.h"
#include "twingrad/kernels/cuda/cuda.h"
#include "twingrad/kernels/cuda/scope.h"
#include "twingrad/kernels/cuda/toolkit.h"

namespace twingrad::detail::gpu::toolkit {
namespace {

// Trivially destructible, so that tensors in static storage can still be freed at exit.
constinit thread_local std::array<cudaStream_t, kMostDevices> streams{};

// A pool of our own keeps freed memory, without changing the settings of the host's.
cudaMemPool_t pool() {
  static std::mutex mutex;
  static std::array<cudaMemPool_t, kMostDevices> pools{};
  const int index = selected();
  const std::lock_guard lock(mutex);
  if (pools[index] != nullptr) return pools[index];
  cudaMemPoolProps properties{};
  properties.allocType = cudaMemAllocationTypePinned;
  properties.location = {cudaMemLocationTypeDevice, index};
  require(cudaMemPoolCreate(&pools[index], &properties), "cudaMemPoolCreate");
  std::uint64_t threshold = std::numeric_limits<std::uint64_t>::max();
  require(cudaMemPoolSetAttribute(pools[index], cudaMemPoolAttrReleaseThreshold, &threshold),
          "cudaMemPoolSetAttribute");
  return pools[index];
}

// A freed block can be released only once the host has seen its stream get that far.
void trim() {
  synchronize();
  require(cudaMemPoolTrimTo(pool(), 0), "cudaMemPoolTrimTo");
}

// Makes `next` wait for the present stream, and take its place. Returns the old one.
cudaStream_t hand_over(cudaStream_t next) {
  cudaEvent_t done = nullptr;
  require(cudaEventCreateWithFlags(&done, cudaEventDisableTiming), "cudaEventCreateWithFlags");
  const absl::Cleanup destroy = [done] { cudaEventDestroy(done); };
  require(cudaEventRecord(done, stream()), "cudaEventRecord");
  require(cudaStreamWaitEvent(next, done), "cudaStreamWaitEvent");
  return std::exchange(streams[selected()], next);
}

int index_of(Device device) {
  if (device.backend().name() != "cuda") fail(ErrorCode::kDevice, "expected a GPU, got ", device);
  return device.index();
}

}  // namespace

void require(cudaError_t status, const char* call) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Or CUB, or the host, would meet it again.
  fail(status == cudaErrorMemoryAllocation ? ErrorCode::kOutOfMemory : ErrorCode::kDevice, call,
       " failed: ", cudaGetErrorString(status));
}

int device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return std::min(count, kMostDevices);
  cudaGetLastError();
  if (status == cudaErrorNoDevice) return 0;
  fail(ErrorCode::kDevice, "no GPU can be used: it needs an NVIDIA driver for CUDA ",
       CUDART_VERSION / 1000, ", and the runtime says \"", cudaGetErrorString(status), "\"");
}

int selected() {
  int index = 0;
  require(cudaGetDevice(&index), "cudaGetDevice");
  return index;
}

// Selecting a device creates a context on it. So a thread that has none, and thus reports device 0,
// is not sent back there.
int select(int index) {
  static const auto current_context = [] {
    constexpr unsigned kAnyDriver = 12000;  // A version above the driver's own is refused.
    void* function = nullptr;
    require(cudaGetDriverEntryPointByVersion("cuCtxGetCurrent", &function, kAnyDriver,
                                             cudaEnableDefault),
            "cudaGetDriverEntryPointByVersion");
    return reinterpret_cast<int (*)(void**)>(function);
  }();
  void* context = nullptr;
  const bool has_chosen =
      current_context != nullptr && current_context(&context) == 0 && context != nullptr;
  const int before = has_chosen ? selected() : index;
  if (!has_chosen || before != index) require(cudaSetDevice(index), "cudaSetDevice");
  return before;
}

int attribute(cudaDeviceAttr name) {
  int value = 0;
  require(cudaDeviceGetAttribute(&value, name, selected()), "cudaDeviceGetAttribute");
  return value;
}

cudaStream_t stream() { return streams[selected()]; }

// Too many thread blocks make the launch fail.
cudaLaunchConfig_t config_for(const Blocks& blocks) {
  const int together = blocks.per_thread_block();
  cudaLaunchConfig_t config{};
  config.gridDim = static_cast<unsigned>(std::min<std::int64_t>(
      (blocks.count + together - 1) / together, std::numeric_limits<unsigned>::max()));
  config.blockDim = together * blocks.lanes;
  config.dynamicSmemBytes = static_cast<std::size_t>(together) * blocks.aligned_bytes();
  config.stream = stream();
  return config;
}

cudaLaunchConfig_t cooperative_config_for(const Blocks& blocks, const void* kernel) {
  static constinit cudaLaunchAttribute cooperative{
      .id = cudaLaunchAttributeCooperative, .pad = {}, .val = {.cooperative = 1}};
  cudaLaunchConfig_t config = config_for(blocks);
  int per_processor = 0;
  require(cudaOccupancyMaxActiveBlocksPerMultiprocessor(
              &per_processor, kernel, static_cast<int>(config.blockDim.x), config.dynamicSmemBytes),
          "cudaOccupancyMaxActiveBlocksPerMultiprocessor");
  config.gridDim.x = std::min<unsigned>(config.gridDim.x,
                                        per_processor * attribute(cudaDevAttrMultiProcessorCount));
  config.attrs = &cooperative;
  config.numAttrs = 1;
  return config;
}

void* allocate(std::size_t bytes) {
  void* block = nullptr;
  cudaError_t status = cudaMallocFromPoolAsync(&block, bytes, pool(), stream());
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    trim();
    status = cudaMallocFromPoolAsync(&block, bytes, pool(), stream());
  }
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    fail(ErrorCode::kOutOfMemory, "out of memory: cannot allocate ", bytes, " bytes on ",
         Scope::device());
  }
  require(status, "cudaMallocFromPoolAsync");
  return block;
}

void deallocate(void* block) { require(cudaFreeAsync(block, stream()), "cudaFreeAsync"); }

void copy(void* to, const void* from, std::size_t bytes) {
  upload(to, from, bytes);
  synchronize();
}

// The runtime has read pageable memory by the time that it returns.
void upload(void* to, const void* from, std::size_t bytes) {
  require(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, stream()), "cudaMemcpyAsync");
}

void synchronize() { require(cudaStreamSynchronize(stream()), "work on the GPU"); }
void synchronize_all() { require(cudaDeviceSynchronize(), "work on the GPU"); }

std::byte* address_in_kernel(std::byte* memory) { return memory; }

Workspace::Workspace(std::size_t bytes) : block_(allocate(std::max<std::size_t>(bytes, 1))) {}

Workspace::~Workspace() {
  Scope::device().backend().deallocate(block_, 0, Scope::device().index());
}

}  // namespace twingrad::detail::gpu::toolkit

namespace twingrad::cuda {

using detail::CallScope;
using detail::gpu::Scope;
namespace toolkit = detail::gpu::toolkit;

int device_count() {
  try {
    return toolkit::device_count();
  } catch (const Error&) {
    return 0;
  }
}

void empty_cache(Device device) {
  const CallScope call("empty_cache");
  const Scope scope(toolkit::index_of(device));
  toolkit::release_workspace();
  toolkit::trim();
}

StreamGuard::StreamGuard(Device device, CUstream_st* stream) : device_(device) {
  const CallScope call("StreamGuard");
  detail::PendingWork::run_own();
  const Scope scope(toolkit::index_of(device));
  outer_ = toolkit::hand_over(stream);
}

StreamGuard::~StreamGuard() {
  detail::PendingWork::try_run_own();
  try {
    const Scope scope(device_.index());
    if (toolkit::stream() != outer_) toolkit::release_workspace();
    toolkit::hand_over(outer_);
  } catch (const std::exception&) {
    toolkit::streams[device_.index()] = outer_;  // The next call meets the same error.
  }
}

CUstream_st* current_stream(Device device) {
  const CallScope call("current_stream");
  detail::PendingWork::run_own();
  return toolkit::streams[toolkit::index_of(device)];
}

}  // namespace twingrad::cuda
