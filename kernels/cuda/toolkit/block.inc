// The `Block` of kernels/cuda/launch.h on a GPU. One of up to 32 lanes is part of a warp, and a
// larger one is a whole thread block. NVRTC gets this as text, so it uses no header.

struct Block {
  __device__ Block(int lane_bits, int shared_bytes)
      : index((1LL * blockIdx.x * blockDim.x + threadIdx.x) >> lane_bits),
        lanes(1 << lane_bits),
        lane_(static_cast<int>(threadIdx.x) & (lanes - 1)),
        warp_mask_(lanes >= 32 ? ~0U : ((1U << lanes) - 1) << (threadIdx.x % 32 - lane_)),
        offset_(static_cast<int>(threadIdx.x >> lane_bits) * shared_bytes) {}

  template <class T>
  __device__ T* shared() const {
    extern __shared__ __align__(16) char memory[];
    return reinterpret_cast<T*>(memory + offset_);
  }

  template <class F>
  __device__ void phase(const F& f) const {
    f(lane_);
    if (lanes > 32) {
      __syncthreads();
    } else if (lanes > 1) {
      __syncwarp(warp_mask_);
    }
  }

  template <class F>
  __device__ bool any(const F& f) const {
    const bool own = f(lane_);
    if (lanes > 32) return __syncthreads_or(own) != 0;
    __syncwarp(warp_mask_);  // A vote alone does not order accesses to memory.
    return __any_sync(warp_mask_, own) != 0;
  }

  template <class F>
  __device__ void once(const F& f) const {
    if (lane_ == 0) f();
  }

  long long index;
  int stage = 0;
  const int lanes;

 private:
  const int lane_;
  const unsigned warp_mask_;
  const int offset_;
};
