// Running sums and linear recurrences.
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/lines.h"
#include "twingrad/kernels/math/scalar.h"

namespace twingrad::detail::cpu {
namespace {

void cumsum_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    for_each_bundle(Axis(in[0].shape(), attrs.dim), attrs.reverse,
                    [x = in[0].data<T>(), y = out[0].data<T>(), &attrs](const auto& lines) {
                      running(lines, x, y, attrs.exclusive, Wide<T>(0), std::plus());
                    });
  });
}

// (a, b, optional starts). A start forgets the state, as a factor of 0 would not if that were inf.
template <bool Absorbs>
void linear_scan_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    using W = Wide<T>;
    const T* const a = in[0].data<T>();
    const T* const b = in[1].data<T>();
    const bool* const starts = in[2].defined() ? in[2].data<bool>() : nullptr;
    T* const h = out[0].data<T>();
    for_each_bundle(Axis(in[0].shape(), attrs.dim), attrs.reverse, [=](const auto& lines) {
      Carry<W> state(lines, 0);
      lines.forward(0, 1, [&](std::int64_t k, std::int64_t at) { state[k] = h[at] = b[at]; });
      lines.forward(1, lines.length, [&](std::int64_t k, std::int64_t at) {
        const W carried = Absorbs ? scalar::chain_both(W(a[at]), state[k]) : W(a[at]) * state[k];
        state[k] = starts != nullptr && starts[at] ? W(b[at]) : carried + W(b[at]);
        h[at] = T(state[k]);
      });
    });
  });
}

}  // namespace

void add_scan_kernels(KernelTable& table) {
  table.add_dense("cumsum", cumsum_kernel);
  table.add_dense("linear_scan", linear_scan_kernel<false>);
  table.add_dense("chain_scan", linear_scan_kernel<true>);
}

}  // namespace twingrad::detail::cpu
