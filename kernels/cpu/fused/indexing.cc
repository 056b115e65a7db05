// Gathers and scatters in a fused group. Their indices have been checked.
#include <algorithm>

#include "twingrad/kernels/cpu/convert.h"
#include "twingrad/kernels/cpu/fused/lowering.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {

using std::int64_t;

void lower_gather(const FusedStep& step, Lowering& to) {
  const FusedOperand& x = step.inputs[0];
  const RegisterId source = to.origin_of(x);
  const RegisterId index = to.tile_of(step.inputs[1], kInt64);
  const RegisterId out = to.home_of(step.outputs[0]);
  visit_dtype<kAnyType>(step.dtype, [&]<class T>() {
    const auto run = [=, count = x.row_sizes[0], pitch = x.row_strides[0], width = x.width,
                      stride = x.column_stride](const Rows& rows) {
      const T* const first = rows.at<T>(source);
      const int64_t* const picks = rows.at<int64_t>(index);
      T* y = rows.at<T>(out);
      for (int64_t r = 0; r < rows.count; ++r, y += width) {
        if (picks[r] == count) {
          std::fill_n(y, width, T{});
        } else if (stride == 1 && width >= 8) {
          std::copy_n(first + picks[r] * pitch, width, y);
        } else {
          for (int64_t c = 0; c < width; ++c) y[c] = first[picks[r] * pitch + c * stride];
        }
      }
    };
    to.emit({run, {index}, {out}}, x.width + 4);
  });
}

// In double precision, so that a crowded target does not drift.
void lower_scatter(const FusedStep& step, Lowering& to) {
  const FusedArray& y = to.array(step.outputs[0]);
  const RegisterId values = to.tile_of(step.inputs[0], step.dtype);
  const RegisterId index = to.tile_of(step.inputs[1], kInt64);
  const RegisterId out = to.origin_of({step.outputs[0]});
  const RegisterId partial =
      to.program.add({Register::kPartial, 0, y.rows * y.width * itemsize(kFloat64)});
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    const auto run = [=, count = y.rows, width = y.width](const Rows& rows) {
      const T* x = rows.at<T>(values);
      const int64_t* const targets = rows.at<int64_t>(index);
      auto* const sums = rows.at<double>(partial);
      for (int64_t r = 0; r < rows.count; ++r, x += width) {
        if (targets[r] == count) continue;
        double* const sum = sums + targets[r] * width;
        for (int64_t c = 0; c < width; ++c) sum[c] += x[c];
      }
    };
    to.emit({run, {values, index}}, 2 * y.width + 4);
  });
  to.program.totals.push_back({partial, kFloat64, [=](const Rows& rows) {
                                 converter(kFloat64, y.dtype)({rows.at(partial), 0, 1},
                                                              {rows.at(out), 0, 1}, 1,
                                                              y.rows * y.width);
                               }});
}

}  // namespace twingrad::detail::cpu
