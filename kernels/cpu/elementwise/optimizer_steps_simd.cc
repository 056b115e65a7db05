// An optimizer's update in one pass. The inputs are the gradient, the parameter and its buffers.
// The outputs are the new parameter and buffers, and may be the old ones.
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/math/step_constants.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/elementwise/optimizer_steps_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

#include "twingrad/kernels/math/steps.inc"

template <class Formula, class T>
struct StepRange {
  static constexpr int kMost = Formula::kMostUpdated;

  HWY_NOINLINE HWY_FLATTEN void operator()(std::int64_t begin, std::int64_t end) const {
    const StepRange own = *this;  // No store can change a local, so it stays in registers.
    std::int64_t at = begin;
    for (; at + Pack<T>::kLanes <= end; at += Pack<T>::kLanes) own.update(at, Pack<T>::kLanes);
    if (at < end) own.update(at, end - at);
  }

  HWY_INLINE void update(std::int64_t at, std::int64_t lanes) const {
    Pack<T> x[kMost];
    for (int k = 0; k < kMost; ++k) {
      if (k < count) x[k] = Pack<T>::load(from[k] + at, lanes);
    }
    Formula::apply(constants, Pack<T>::load(g + at, lanes), x, count);
    for (int k = 0; k < kMost; ++k) {
      if (k < count) x[k].store(to[k] + at, lanes);
    }
  }

  typename Formula::Constants constants;
  const T* g;
  int count;
  const T* from[kMost] = {};
  T* to[kMost] = {};
};

template <class Formula>
void step_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    StepRange<Formula, T> range{attrs.payload.as<typename Formula::Constants>(), in[0].data<T>(),
                                static_cast<int>(out.size())};
    for (int k = 0; k < std::min(range.count, Formula::kMostUpdated); ++k) {
      range.from[k] = in[k + 1].data<T>();
      range.to[k] = out[k].data<T>();
    }
    parallel_for(in[0].numel(), 2 * range.count, range);
  });
}

// See composite/optimizer_steps.cc. One thread takes each row, so the bits do not depend on them.
template <class T>
struct UpdateRows {
  HWY_NOINLINE HWY_FLATTEN void operator()(std::int64_t begin, std::int64_t end) const {
    const std::int64_t n = in[0].shape()[0];
    const T* const left = in[1].data<T>();
    const T* const right = in[2].data<T>();
    const T* const vectors = in[3].data<T>();
    const Pack<T> scale = number_in(in[4]).real();
    for (std::int64_t i = begin; i < end; ++i) {
      const T* const from = in[0].data<T>() + i * n;
      T* const to = out[0].data<T>() + i * n;
      const Pack<T> factors[] = {left[i], left[n + i], left[2 * n + i]};
      Pack<T> sums[] = {0.0, 0.0};
      for (std::int64_t j = 0; j < n; j += Pack<T>::kLanes) {
        Pack<T> x = Pack<T>::load(from + j, n - j) * scale;
        for (int k = 0; k < 3; ++k)
          x = mul_add(factors[k], Pack<T>::load(right + k * n + j, n - j), x);
        x.store(to + j, n - j);
        for (int k = 0; k < 2; ++k)
          sums[k] = mul_add(x, Pack<T>::load(vectors + k * n + j, n - j), sums[k]);
      }
      for (int k = 0; k < 2; ++k) out[1].data<T>()[k * n + i] = sums[k].sum_of_lanes();
    }
  }

  Arrays in;
  Arrays out;
};

void bfgs_step_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const std::int64_t n = in[0].shape()[0];
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    parallel_for(n, 4 * n, UpdateRows<T>{in, out});
  });
}

void add_steps(KernelTable& table) {
  table.add_dense("sgd_step", step_kernel<SgdStep>);
  table.add_dense("adam_step", step_kernel<AdamStep>);
  table.add_dense("bfgs_step", bfgs_step_kernel);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_steps);

void add_step_kernels(KernelTable& table) { HWY_DYNAMIC_DISPATCH(add_steps)(table); }

}  // namespace twingrad::detail::cpu
#endif
