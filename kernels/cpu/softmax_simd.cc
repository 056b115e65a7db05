// softmax and its relatives along the last dim, forward and backward.
#include <cmath>
#include <limits>

#include "twingrad/core/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/softmax_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The sum of exp(x - peak), whose terms are kept in `terms` unless that is null. The peak ignores
// NaN, which reaches the total anyway.
template <class T>
struct Exponentials {
  HWY_INLINE Exponentials(const T* x, std::int64_t length, T* terms = nullptr) {
    Pack<T> peaks = -kInfinity;
    for (Chunk<T> c(length); c; ++c) {
      const Pack<T> values = c.load(x, -kInfinity);
      peaks = where(values > peaks, values, peaks);
    }
    peak = peaks.max_of_lanes();
    Total<T> sum;
    for (Chunk<T> c(length); c; ++c) {
      const Pack<T> term = c.inside(exp(c.load(x, peak) - peak));
      sum.add(term);
      if (terms != nullptr) c.store(term, terms);
    }
    total = sum.value();
  }

  T peak;
  double total;
};

template <class T>
HWY_INLINE void scaled_softmax(const T* x, std::int64_t length, T scale, T* y) {
  const Pack<T> factor = scale / Exponentials<T>(x, length, y).total;
  for (Chunk<T> c(length); c; ++c) c.store(c.load(y) * factor, y);
}

template <class T>
bool is_minus_infinity(T x) {
  return x == static_cast<T>(-kInfinity);
}

struct Softmax {
  template <class T>
  static void run(const Row<T>& row) {
    scaled_softmax<T>(row.in(0), row.length, 1, row.out(0));
  }
};

// (g, y): y (g - sum(g y)).
struct SoftmaxGrad {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const g = row.in(0);
    const T* const y = row.in(1);
    T* const dx = row.out(0);
    Total<T> dot;
    for (Chunk<T> c(row.length); c; ++c) dot.add(c.load(g) * c.load(y));
    const Pack<T> mean = dot.value();
    for (Chunk<T> c(row.length); c; ++c) c.store(c.load(y) * (c.load(g) - mean), dx);
  }
};

struct LogSoftmax {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const x = row.in(0);
    T* const y = row.out(0);
    const Exponentials<T> e(x, row.length);
    const Pack<T> log_total = std::log(e.total);
    for (Chunk<T> c(row.length); c; ++c) c.store(c.load(x) - e.peak - log_total, y);
  }
};

// (g, y): g - exp(y) sum(g).
struct LogSoftmaxGrad {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const g = row.in(0);
    const T* const y = row.in(1);
    T* const dx = row.out(0);
    Total<T> sum;
    for (Chunk<T> c(row.length); c; ++c) sum.add(c.load(g));
    const Pack<T> total = sum.value();
    for (Chunk<T> c(row.length); c; ++c) c.store(c.load(g) - exp(c.load(y)) * total, dx);
  }
};

struct LogSumExp {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const x = row.in(0);
    const Exponentials<T> e(x, row.length);
    const bool is_peak =
        std::isinf(e.peak) && std::none_of(x, x + row.length, [](T v) { return std::isnan(v); });
    row.out_element(0) = is_peak ? e.peak : static_cast<T>(e.peak + std::log(e.total));
  }
};

// (g, x): g softmax(x), or 0 for a row of only -inf.
struct LogSumExpGrad {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const x = row.in(1);
    if (std::all_of(x, x + row.length, is_minus_infinity<T>)) {
      std::fill_n(row.out(0), row.length, 0);
    } else {
      scaled_softmax(x, row.length, row.in_element(0), row.out(0));
    }
  }
};

// (x, label): -log_softmax(x)[label]. The labels have been checked.
struct CrossEntropy {
  template <class T>
  static void run(const Row<T>& row) {
    const T* const x = row.in(0);
    const std::int64_t label = row.inputs[1].template data<std::int64_t>()[row.index];
    const Exponentials<T> e(x, row.length);
    row.out_element(0) = static_cast<T>(std::log(e.total) - (x[label] - e.peak));
  }
};

// (g, x, label): g (softmax(x) - one_hot(label)).
struct CrossEntropyGrad {
  template <class T>
  static void run(const Row<T>& row) {
    const std::int64_t label = row.inputs[2].template data<std::int64_t>()[row.index];
    scaled_softmax(row.in(1), row.length, row.in_element(0), row.out(0));
    row.out(0)[label] -= row.in_element(0);
  }
};

void add_kernels(KernelTable& table) {
  table.add_dense("softmax", row_kernel<Softmax>);
  table.add_dense("softmax_grad", row_kernel<SoftmaxGrad>);
  table.add_dense("log_softmax", row_kernel<LogSoftmax>);
  table.add_dense("log_softmax_grad", row_kernel<LogSoftmaxGrad>);
  table.add_dense("logsumexp", row_kernel<LogSumExp>);
  table.add_dense("logsumexp_grad", row_kernel<LogSumExpGrad, 1>);
  table.add_dense("cross_entropy", row_kernel<CrossEntropy>);
  table.add_dense("cross_entropy_grad", row_kernel<CrossEntropyGrad, 1>);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_kernels);

void add_softmax_kernels(KernelTable& table) { HWY_DYNAMIC_DISPATCH(add_kernels)(table); }

}  // namespace twingrad::detail::cpu
#endif
