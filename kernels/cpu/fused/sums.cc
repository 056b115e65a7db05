// Reductions in a fused group. As in reduce.cc, a sum must not overflow where its result would not,
// so one that is not finite is taken again from terms that a power of two has made small.
#include <algorithm>
#include <cmath>

#include "twingrad/kernels/cpu/folds.h"
#include "twingrad/kernels/cpu/fused/lowering.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

constexpr double kShrink = 0x1p-64;

template <class T>
double shrunk_sum(const T* x, int64_t count, int64_t stride) {
  double sum = 0;
  for (int64_t i = 0; i < count; ++i) sum += x[i * stride] * kShrink;
  return sum;
}

template <class T>
FoldLoops<T> loops_for(std::string_view op) {
  FoldLoops<T> loops;
  simd_fold_loops(op == "sum" ? Fold::kSum : op == "amax" ? Fold::kMax : Fold::kMin, loops);
  return loops;
}

template <class T>
void sum_each_row(const FoldLoops<T>& loops, const T* x, int64_t rows, int64_t width, T* y) {
  const int64_t piece = kTermsPerAccumulator * loops.accumulators;
  if (width <= piece) return loops.rows(x, rows, width, y);
  for (int64_t r = 0; r < rows; ++r) {
    double sum = 0;
    for (int64_t c = 0; c < width; c += piece) {
      loops.rows(x + r * width + c, 1, std::min(piece, width - c), y + r);
      sum += y[r];
    }
    y[r] = static_cast<T>(sum);
  }
}

template <class T>
void divide_sums(const T* x, int64_t rows, int64_t width, int64_t divisor, T* y) {
  const bool finite = all_finite(y, rows);
  for (int64_t r = 0; divisor != 1 && r < rows; ++r) y[r] /= static_cast<T>(divisor);
  for (int64_t r = 0; !finite && r < rows; ++r) {
    if (std::isfinite(y[r])) continue;
    y[r] = static_cast<T>(shrunk_sum(x + r * width, width, 1) / static_cast<double>(divisor) /
                          kShrink);
  }
}

// The partial total is `columns` sums, and then the same sums shrunk.
template <class T>
void add_tile(const FoldLoops<T>& loops, const T* x, int64_t rows, int64_t columns, T* sums,
              double* partial) {
  if (columns == 1) {
    sum_each_row(loops, x, 1, rows, sums);
  } else {
    loops.columns(x, rows, columns, columns, sums);
  }
  const bool finite = all_finite(sums, columns);
  for (int64_t c = 0; c < columns; ++c) partial[c] += sums[c];
  for (int64_t c = 0; c < columns; ++c) {
    partial[columns + c] += finite ? sums[c] * kShrink : shrunk_sum(x + c, rows, columns);
  }
}

}  // namespace

void lower_fold(const FusedStep& step, Lowering& to) {
  const int64_t width = step.inputs[0].width;
  const RegisterId x = to.tile_of(step.inputs[0], step.dtype);
  const RegisterId y = to.home_of(step.outputs[0]);
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=, loops = loops_for<T>(step.op), sums = step.op == "sum",
                      divisor = step.divisor](const Rows& rows) {
      if (!sums) return loops.rows(rows.at<T>(x), rows.count, width, rows.at<T>(y));
      sum_each_row(loops, rows.at<T>(x), rows.count, width, rows.at<T>(y));
      divide_sums(rows.at<T>(x), rows.count, width, divisor, rows.at<T>(y));
    };
    to.emit({run, {x}, {y}}, width + 4);
  });
}

void lower_sum_rows(const FusedStep& step, Lowering& to) {
  const int64_t columns = to.array(step.outputs[0]).width;
  const int64_t terms_per_row = step.inputs[0].width / columns;
  const RegisterId x = to.tile_of(step.inputs[0], step.dtype);
  const RegisterId y = to.origin_of({step.outputs[0]});
  const RegisterId sums = to.program.add({Register::kTile, 0, columns * itemsize(step.dtype)});
  const RegisterId partial =
      to.program.add({Register::kPartial, 0, 2 * columns * itemsize(kFloat64)});
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=, loops = loops_for<T>("sum")](const Rows& rows) {
      // The loop over columns has four accumulators.
      const int64_t piece = columns == 1 ? rows.count : 4 * kTermsPerAccumulator;
      for (int64_t r = 0; r < rows.count; r += piece) {
        add_tile(loops, rows.at<T>(x) + r * columns,
                 std::min(piece, rows.count - r) * terms_per_row, columns, rows.at<T>(sums),
                 rows.at<double>(partial));
      }
    };
    const auto finish = [=, divisor = static_cast<double>(step.divisor)](const Rows& rows) {
      const double* const total = rows.at<double>(partial);
      for (int64_t c = 0; c < columns; ++c) {
        rows.at<T>(y)[c] = static_cast<T>(
            std::isfinite(total[c]) ? total[c] / divisor : total[columns + c] / divisor / kShrink);
      }
    };
    to.emit({run, {x}, {sums}}, step.inputs[0].width);
    to.program.totals.push_back({partial, kFloat64, finish});
  });
}

}  // namespace twingrad::detail::cpu
