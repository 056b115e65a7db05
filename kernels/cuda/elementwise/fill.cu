// Kernels that make an array from each element's position. They draw what the CPU's do.
#include "twingrad/core/philox.h"
#include "twingrad/core/random.h"
#include "twingrad/kernels/cuda/elements.h"

namespace twingrad::detail::gpu {
namespace {

template <class T>
void draw_floats(const Array& out, const Attrs& attrs, bool is_normal) {
  const RandomState state = attrs.payload.as<RandomState>();
  const int digits = fraction_bits(attrs.dtype) + 1;
  T* const y = data<T>(out);
  launch(out.numel(), [=] TG_DEVICE(int64_t i) {
    const RandomBits bits = philox(state.seed, state.counter + i);
    y[i] = static_cast<T>(is_normal ? standard_normal(bits) : unit_interval(bits.low, digits));
  });
}

template <bool IsNormal>
void draw_kernel(Arrays /*in*/, Arrays out, const Attrs& attrs) {
  (out[0].dtype() == kFloat32 ? draw_floats<float> : draw_floats<double>)(out[0], attrs, IsNormal);
}

void randint_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const auto low = static_cast<std::uint64_t>(number_in(in[0]).integer());
  const auto high = static_cast<std::uint64_t>(number_in(in[1]).integer());
  const RandomState state = attrs.payload.as<RandomState>();
  auto* const y = data<std::uint64_t>(out[0]);
  launch(out[0].numel(), [=] TG_DEVICE(int64_t i) {
    y[i] = low + below(philox(state.seed, state.counter + i), high - low);
  });
}

}  // namespace

void count_up(const Array& array) {
  auto* const y = data<int64_t>(array);
  launch(array.numel(), [=] TG_DEVICE(int64_t i) { y[i] = i; });
}

void add_fill_kernels(KernelTable& table) {
  table.add("iota", [](Arrays /*in*/, Arrays out, const Attrs& /*attrs*/) { count_up(out[0]); });
  table.add_widened("rand", draw_kernel<false>);
  table.add_widened("randn", draw_kernel<true>);
  table.add("randint", randint_kernel);
}

}  // namespace twingrad::detail::gpu
