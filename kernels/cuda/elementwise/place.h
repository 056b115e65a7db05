// How an elementwise kernel's thread finds, loads and stores its element of each operand.
#pragma once

#include "twingrad/kernels/cuda/elementwise/walk.h"
#include "twingrad/kernels/cuda/vocabulary.h"

namespace twingrad::detail::gpu {

/// One position of a walk, in its first `Count` operands. A float may be stored as a half type.
template <int Count>
class Place {
 public:
  TG_DEVICE Place(const Walk& walk, int64_t i) : walk_(walk) {
    for (int d = 0; d < walk.rank; ++d) {
      const int64_t outer = d + 1 < walk.rank ? i / walk.sizes[d] : 0;
      for (int k = 0; k < Count; ++k)
        offsets_[k] += (i - outer * walk.sizes[d]) * walk.operands[k].strides[d];
      i = outer;
    }
  }

  TG_DEVICE bool has(int k) const { return walk_.operands[k].defined; }

  template <class T>
  TG_DEVICE T load(int k) const {
    if (walk_.operands[k].data == nullptr)
      return *reinterpret_cast<const T*>(walk_.operands[k].number);
    if constexpr (std::is_same_v<T, float>) {
      if (walk_.operands[k].dtype == kFloat16) return math::half_to_float(stored<Float16>(k));
      if (walk_.operands[k].dtype == kBFloat16) return math::half_to_float(stored<BFloat16>(k));
    }
    return stored<T>(k);
  }

  template <class T>
  TG_DEVICE void store(int k, T value) const {
    if constexpr (std::is_same_v<T, float>) {
      if (walk_.operands[k].dtype == kFloat16) return store(k, math::float_to_half<Float16>(value));
      if (walk_.operands[k].dtype == kBFloat16)
        return store(k, math::float_to_half<BFloat16>(value));
    }
    stored<T>(k) = value;
  }

 private:
  template <class T>
  TG_DEVICE T& stored(int k) const {
    return reinterpret_cast<T*>(walk_.operands[k].data)[offsets_[k]];
  }

  const Walk& walk_;
  int64_t offsets_[Count] = {};
};

/// Starts the functor `K{walk}`.
template <class K>
void start_walk(const Walk& walk) {
  launch(walk.count, K{walk});
}

}  // namespace twingrad::detail::gpu
