// Reductions in a fused group. As in eager execution, a sum does not overflow where its result
// would not.
#include <algorithm>

#include <cmath>

#include "twingrad/kernels/cpu/fused/builder.h"
#include "twingrad/kernels/cpu/fused/totals.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/folds.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

template <class T>
FoldLoops<T> fold_loops_of(const FusedStep& step) {
  FoldLoops<T> loops;
  simd_fold_loops(step.fold, loops);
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
void add_tile(const FoldLoops<T>& loops, const T* x, int64_t rows, int64_t columns, T* sums,
              double* partial) {
  if (columns == 1) {
    sum_each_row(loops, x, 1, rows, sums);
  } else {
    loops.columns(x, rows, columns, columns, sums);
  }
  for (int64_t c = 0; c < columns; ++c) partial[c] += sums[c];
}

}  // namespace

void lower_dense_fold(const FusedStep& step, RegisterId x, Lowering& to) {
  const int64_t columns = to.array(step.outputs[0]).width;
  const int64_t terms = step.inputs[0].width / columns;
  const RegisterId y = to.home_of(step.outputs[0]);
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=, loops = fold_loops_of<T>(step), sums = step.fold == Fold::kSum,
                      divisor = step.divisor](const Rows& rows) {
      const int64_t count = rows.count * columns;
      if (!sums) return loops.rows(rows.at<T>(x), count, terms, rows.at<T>(y));
      sum_each_row(loops, rows.at<T>(x), count, terms, rows.at<T>(y));
      divide_sums(rows.at<T>(x), {count, terms}, {1}, divisor, std::span(rows.at<T>(y), count));
    };
    to.emit({run, {x}, {y}}, columns * (terms + 4));
  });
}

void lower_sum_rows(const FusedStep& step, Lowering& to) {
  const int64_t columns = to.array(step.outputs[0]).width;
  const int64_t terms_per_row = step.inputs[0].width / columns;
  const RegisterId x = to.tile_of(step.inputs[0], step.dtype);
  const RegisterId y = to.origin_of({step.outputs[0]});
  const RegisterId sums = to.program.add({Register::kTile, 0, columns * itemsize(step.dtype)});
  const RegisterId partial = to.program.add({Register::kPartial, 0, columns * itemsize(kFloat64)});
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=, loops = fold_loops_of<T>(step), squares = step.squares](const Rows& rows) {
      const int64_t count = rows.count * terms_per_row;
      // The loop over columns has four accumulators.
      const int64_t piece = columns == 1 ? count : 4 * kTermsPerAccumulator;
      with_terms(rows, rows.at<T>(x), count * columns, squares, [&](const T* terms) {
        for (int64_t r = 0; r < count; r += piece) {
          add_tile(loops, terms + r * columns, std::min(piece, count - r), columns,
                   rows.at<T>(sums), rows.at<double>(partial));
        }
      });
    };
    const auto finish = [=, divisor = static_cast<double>(step.divisor)](const Rows& rows) {
      return store_totals(rows, rows.at<double>(partial), columns, divisor, rows.at<T>(y));
    };

    to.emit({run, {x}, {sums}}, step.inputs[0].width);
    to.program.totals.push_back({partial, kFloat64, finish});
  });
}

}  // namespace twingrad::detail::cpu
