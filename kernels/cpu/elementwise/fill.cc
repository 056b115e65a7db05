// Kernels that make an array from each element's position: counting, and random numbers.
#include <algorithm>
#include <numeric>

#include "twingrad/core/philox.h"
#include "twingrad/core/random.h"
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

constexpr std::int64_t kWorkPerDraw = 32;

template <class T, class Draw>
void fill_random(const Array& out, const Attrs& attrs, const Draw& draw) {
  const RandomState state = attrs.payload.as<RandomState>();
  T* const y = out.data<T>();
  parallel_for(out.numel(), kWorkPerDraw, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) {
      y[i] = static_cast<T>(draw(philox(state.seed, state.counter + i)));
    }
  });
}

void iota_kernel(Arrays /*in*/, Arrays out, const Attrs& /*attrs*/) {
  auto* const y = out[0].data<std::int64_t>();
  std::iota(y, y + out[0].numel(), std::int64_t{0});
}

// No more digits are drawn than the dtype holds, so rounding never gives 1.
void rand_kernel(Arrays /*in*/, Arrays out, const Attrs& attrs) {
  const int digits = fraction_bits(attrs.dtype) + 1;
  visit_dtype<kComputeFloats>(out[0].dtype(), [&]<class T>() {
    fill_random<T>(out[0], attrs, [=](RandomBits bits) { return unit_interval(bits.low, digits); });
  });
}

void randn_kernel(Arrays /*in*/, Arrays out, const Attrs& attrs) {
  visit_dtype<kComputeFloats>(out[0].dtype(),
                              [&]<class T>() { fill_random<T>(out[0], attrs, standard_normal); });
}

void randint_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const auto low = static_cast<std::uint64_t>(*in[0].data<std::int64_t>());
  const auto high = static_cast<std::uint64_t>(*in[1].data<std::int64_t>());
  fill_random<std::int64_t>(out[0], attrs,
                            [=](RandomBits bits) { return low + below(bits, high - low); });
}

// Fisher and Yates's shuffle.
void randperm_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  iota_kernel(in, out, attrs);
  const RandomState state = attrs.payload.as<RandomState>();
  auto* const y = out[0].data<std::int64_t>();
  for (std::int64_t i = 1; i < out[0].numel(); ++i) {
    std::swap(y[i], y[below(philox(state.seed, state.counter + i), i + 1)]);
  }
}

}  // namespace

void add_fill_kernels(KernelTable& table) {
  table.add("iota", iota_kernel);
  table.add_widened("rand", rand_kernel);
  table.add_widened("randn", randn_kernel);
  table.add("randint", randint_kernel);
  table.add("randperm", randperm_kernel);
}

}  // namespace twingrad::detail::cpu
