// softmax and its relatives along the last dim, forward and backward.
#include <algorithm>
#include <utility>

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

// For each row, the term exp(x - peak) of its label and the sum of the other terms. Those are
// summed by themselves, since beside the 1 of a confident label they would be rounded away. The
// labels have been checked.
template <class T>
struct LabelledTerms {
  /// The other terms are kept in `terms`.
  LabelledTerms(const DenseRows<T>& rows, const T* x, const std::int64_t* labels, T* terms)
      : memory(3 * rows.lines()),
        gaps(memory.data()),
        own(gaps + rows.lines()),
        others(own + rows.lines()) {
    T* const shifts = own;
    rows.peaks(x, shifts);
    for (std::int64_t r = 0; r < rows.lines(); ++r) gaps[r] = x[r * rows.length() + labels[r]];
    for (Chunk<T> c(rows.lines()); c; ++c) {
      c.store(shift_for<true>(c.load(shifts)), shifts);
      c.store(shifted<true>(c.load(gaps), c.load(shifts)), gaps);
    }
    rows.map([=](Chunk<T> c, Pack<T> shift)
                 HWY_ATTR { c.store(exp(shifted<true>(c.load(x), shift)), terms); },
             shifts);
    for (std::int64_t r = 0; r < rows.lines(); ++r)
      own[r] = std::exchange(terms[r * rows.length() + labels[r]], 0);
    rows.sum(others, [=](Chunk<T> c) HWY_ATTR { return c.load(terms); });
  }

  Scratch<T> memory;
  T* const gaps;  // The label's x - peak.
  T* const own;
  T* const others;
};

// (x, label): -log_softmax(x)[label].
struct FlatCrossEntropy {
  template <class T>
  static void run(const DenseRows<T>& rows, Arrays in, Arrays out) {
    const Scratch<T> terms(rows.lines() * rows.length());
    const LabelledTerms<T> t(rows, rows.elements(in[0]), rows.template entries<std::int64_t>(in[1]),
                             terms.data());
    for (Chunk<T> c(rows.lines()); c; ++c) {
      c.store(log1p(c.load(t.own, 1) - 1 + c.load(t.others)) - c.load(t.gaps),
              rows.entries(out[0]));
    }
  }
};

// (g, x, label): g (softmax(x) - one_hot(label)). At the label, that is minus the sum of the
// others.
struct FlatCrossEntropyGrad {
  template <class T>
  static void run(const DenseRows<T>& rows, Arrays in, Arrays out) {
    const T* const g = rows.entries(in[0]);
    const auto* const labels = rows.template entries<std::int64_t>(in[2]);
    T* const dx = rows.elements(out[0]);
    const LabelledTerms<T> t(rows, rows.elements(in[1]), labels, dx);
    for (std::int64_t r = 0; r < rows.lines(); ++r)
      dx[r * rows.length() + labels[r]] = -t.others[r];
    T* const factors = t.own;
    for (Chunk<T> c(rows.lines()); c; ++c)
      c.store(chain_div(c.load(g), c.load(t.own, 1) + c.load(t.others)), factors);
    rows.map([=](Chunk<T> c, Pack<T> factor)
                 HWY_ATTR { c.store(chain_mul(factor, c.load(dx)), dx); },
             factors);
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
