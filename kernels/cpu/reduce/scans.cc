// Running sums and linear recurrences.
#include "twingrad/kernels/cpu/reduce/running_products.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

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
    const auto kernel = [a = in[0].data<T>(), b = in[1].data<T>(), h = out[0].data<T>(),
                         starts = in[2].defined() ? in[2].data<bool>() : nullptr]<class N>(
                            const auto& lines, N one) {
      using scalar::chain_both;
      using W = Wide<T>;
      Carry<N> state(lines, one);
      lines.forward(0, 1, [&](int64_t k, int64_t at) { state[k] = N(W(h[at] = b[at])); });
      lines.forward(1, lines.length, [&](int64_t k, int64_t at) {
        const N carried = Absorbs ? chain_both(N(W(a[at])), state[k]) : N(W(a[at])) * state[k];
        state[k] = starts != nullptr && starts[at] ? N(W(b[at])) : carried + N(W(b[at]));
        h[at] = T(W(state[k]));
      });
      return true;
    };
    along_dim<T>(in[0], attrs, kernel);
  });
}

}  // namespace

void add_scan_kernels(KernelTable& table) {
  table.add_dense("cumsum", cumsum_kernel);
  table.add_dense("linear_scan", linear_scan_kernel<false>);
  table.add_dense("chain_scan", linear_scan_kernel<true>);
}

}  // namespace twingrad::detail::cpu
