// An optimizer's update in one pass, with the arguments of
// kernels/cpu/elementwise/optimizer_steps_simd.cc.
#include "twingrad/kernels/cuda/vocabulary.h"
#include "twingrad/kernels/math/step_constants.h"

namespace twingrad::detail::gpu {
namespace math {
#include "twingrad/kernels/math/steps.inc"
}  // namespace math

namespace {

template <class Formula>
struct Update {
  template <class T>
  struct Functor {
    TG_DEVICE void operator()(int64_t i) const {
      double x[Formula::kMostUpdated] = {};
      for (int k = 0; k < count; ++k) x[k] = from[k][i];
      Formula::apply(constants, static_cast<double>(g[i]), x, count);
      for (int k = 0; k < count; ++k) to[k][i] = static_cast<T>(x[k]);
    }

    typename Formula::Constants constants;
    const T* g;
    int count;
    const T* from[Formula::kMostUpdated] = {};
    T* to[Formula::kMostUpdated] = {};
  };

  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& attrs) {
    Functor<T> update{attrs.payload.as<typename Formula::Constants>(), data<T>(in[0]),
                      std::min(static_cast<int>(out.size()), Formula::kMostUpdated)};
    for (int k = 0; k < update.count; ++k) {
      update.from[k] = data<T>(in[k + 1]);
      update.to[k] = data<T>(out[k]);
    }
    launch(in[0].numel(), update);
  }
};

}  // namespace

void add_step_kernels(KernelTable& table) {
  table.add_dense("sgd_step", by_dtype<Update<math::SgdStep>, kComputeFloats>);
  table.add_dense("adam_step", by_dtype<Update<math::AdamStep>, kComputeFloats>);
}

}  // namespace twingrad::detail::gpu
