// softmax and its relatives along the last dim, forward and backward.
#include <algorithm>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/normalize/softmax_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/normalize/dense_rows-inl.h"
#include "twingrad/kernels/cpu/normalize/flat_softmax-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

// (x, label): -log_softmax(x)[label]. The labels have been checked.
struct FlatCrossEntropy {
  template <class T>
  static void run(const DenseRows<T>& rows, Arrays in, Arrays out) {
    const T* const x = rows.elements(in[0]);
    const auto* const labels = rows.template entries<std::int64_t>(in[1]);
    T* const loss = rows.entries(out[0]);
    const FlatExponentials<DenseRows<T>> e(rows, x, nullptr);
    const T* const log_totals = e.log_divisors();
    for (std::int64_t r = 0; r < rows.lines(); ++r)
      loss[r] = log_totals[r] - (x[r * rows.length() + labels[r]] - e.shifts()[r]);
  }
};

// (g, x, label): g (softmax(x) - one_hot(label)).
struct FlatCrossEntropyGrad {
  template <class T>
  static void run(const DenseRows<T>& rows, Arrays in, Arrays out) {
    const T* const g = rows.entries(in[0]);
    const auto* const labels = rows.template entries<std::int64_t>(in[2]);
    T* const dx = rows.elements(out[0]);
    FlatExponentials(rows, rows.elements(in[1]), dx)
        .scale(dx, [=](Chunk<T> c, Pack<T> peak, Pack<T> total)
                       HWY_ATTR { return c.load(g) / divisor_for(peak, total); });
    for (std::int64_t r = 0; r < rows.lines(); ++r) dx[r * rows.length() + labels[r]] -= g[r];
  }
};

// Along the last dim of input number `Rows`.
template <class Flat, int Rows = 0>
void along_rows(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Axis axis = Axis::last(in[Rows].shape());
  visit_dtype<kComputeFloats>(in[Rows].dtype(), [&]<class T>() {
    const std::int64_t step = DenseRows<T>::rows_per_block(axis.length);
    parallel_for(ceil_div(axis.outer, step), 8 * step * (axis.length + 2),
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t row = begin * step; row < end * step; row += step)
                     Flat::run(DenseRows<T>(row, std::min(step, axis.outer - row), axis.length), in,
                               out);
                 });
  });
}

void add_kernels(KernelTable& table) {
  table.add_dense("softmax", along_rows<FlatSoftmax>);
  table.add_dense("softmax_grad", along_rows<FlatNormalizedGrad<false>>);
  table.add_dense("log_softmax", along_rows<FlatLogSoftmax>);
  table.add_dense("log_softmax_grad", along_rows<FlatNormalizedGrad<true>>);
  table.add_dense("logsumexp", along_rows<FlatLogSumExp>);
  table.add_dense("logsumexp_grad", along_rows<FlatLogSumExpGrad, 1>);
  table.add_dense("cross_entropy", along_rows<FlatCrossEntropy>);
  table.add_dense("cross_entropy_grad", along_rows<FlatCrossEntropyGrad, 1>);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_kernels);

void add_softmax_kernels(KernelTable& table) { HWY_DYNAMIC_DISPATCH(add_kernels)(table); }

}  // namespace twingrad::detail::cpu
#endif
