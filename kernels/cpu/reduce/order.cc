// Kernels that find positions by comparing values. NaN ranks above every number.
#include <algorithm>
#include <numeric>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/math/scalar.h"

namespace twingrad::detail::cpu {
namespace {

using scalar::isnan;

constexpr std::int64_t kWorkPerComparison = 8;

template <class T>
bool ranks_below(T a, T b) {
  return a < b || (isnan(b) && !isnan(a));
}

// Calls `f(line, length, positions, count)` for each line along the last dim of `x`, which has
// `count` results.
template <class F>
void for_each_line(const Array& x, const Array& result, const F& f) {
  const std::int64_t length = x.shape().back();
  const std::int64_t count = result.shape().back();
  if (result.numel() == 0) return;
  visit_dtype<kComputeOrdered>(x.dtype(), [&]<class T>() {
    parallel_for(result.numel() / count, kWorkPerComparison * length,
                 [&](std::int64_t begin, std::int64_t end) {
                   for (std::int64_t line = begin; line < end; ++line) {
                     f(x.data<T>() + line * length, length,
                       result.data<std::int64_t>() + line * count, count);
                   }
                 });
  });
}

// The positions of the first few in sorted order. Ties keep their order in either direction.
void argsort_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  for_each_line(in[0], out[0], [&](const auto* x, auto length, std::int64_t* result, auto count) {
    const Scratch<std::int64_t> scratch(length);
    std::int64_t* const order = scratch.data();
    std::iota(order, order + length, std::int64_t{0});
    const auto comes_first = [x, descending = attrs.reverse](std::int64_t a, std::int64_t b) {
      if (ranks_below(x[a], x[b])) return !descending;
      return ranks_below(x[b], x[a]) ? descending : a < b;
    };
    if (count < length) std::nth_element(order, order + count, order + length, comes_first);
    std::sort(order, order + count, comes_first);
    std::copy_n(order, count, result);
  });
}

// The first NaN, or else the first extreme.
template <bool Largest>
void arg_extreme_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  for_each_line(in[0], out[0],
                [](const auto* x, auto length, std::int64_t* result, auto /*count*/) {
                  std::int64_t best = 0;
                  for (std::int64_t i = 1; i < length && !isnan(x[best]); ++i) {
                    if (isnan(x[i]) || (Largest ? x[i] > x[best] : x[i] < x[best])) best = i;
                  }
                  *result = best;
                });
}

// Each line of the sequence serves an equal share of the values. `reverse` searches from the right.
void searchsorted_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const std::int64_t length = in[0].shape().back();
  const std::int64_t share = in[0].rank() == 1 ? in[1].numel() : in[1].shape().back();
  visit_dtype<kComputeOrdered>(in[0].dtype(), [&]<class T>() {
    parallel_for(in[1].numel(), 8 * kWorkPerComparison, [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        const T* const line = in[0].data<T>() + i / share * length;
        const T value = in[1].data<T>()[i];
        // By hand, since the standard searches leave an unsorted sequence undefined.
        std::int64_t low = 0;
        for (std::int64_t high = length; low < high;) {
          const std::int64_t middle = std::midpoint(low, high);
          if (attrs.reverse ? !ranks_below(value, line[middle])
                            : ranks_below(line[middle], value)) {
            low = middle + 1;
          } else {
            high = middle;
          }
        }
        out[0].data<std::int64_t>()[i] = low;
      }
    });
  });
}

}  // namespace

void add_order_kernels(KernelTable& table) {
  table.add_dense("argsort", argsort_kernel);
  table.add_dense("argmax", arg_extreme_kernel<true>);
  table.add_dense("argmin", arg_extreme_kernel<false>);
  table.add_dense("searchsorted", searchsorted_kernel);
}

}  // namespace twingrad::detail::cpu
