// Gathers and scatters in a fused group. Their indices have been checked.
#include <span>

#include "twingrad/kernels/cpu/convert.h"
#include "twingrad/kernels/cpu/fused/lowering.h"
#include "twingrad/kernels/cpu/indexed_rows.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {

using std::int64_t;

void lower_gather(const FusedStep& step, Lowering& to) {
  const FusedOperand& x = step.inputs[0];
  const RegisterId source = to.origin_of(x);
  const RegisterId index = to.tile_of(step.inputs[1], kInt64);
  const RegisterId out = to.home_of(step.outputs[0]);
  visit_dtype<kAnyType>(step.dtype, [&]<class T>() {
    const int64_t count = x.row_sizes[0];
    Instruction gather{{}, {index}, {out}};
    gather.run = [=](const Rows& rows) {
      T* y = rows.at<T>(out);
      for (const int64_t pick : std::span(rows.at<int64_t>(index), rows.count)) {
        for (int64_t c = 0; c < x.width; ++c) {
          *y++ = pick < count ? rows.at<T>(source)[pick * x.row_strides[0] + c * x.column_stride]
                              : T{};
        }
      }
    };
    if constexpr (std::is_floating_point_v<T>) {
      if (x.row_strides[0] == x.width && x.column_stride == 1) {
        gather.run = [=, take = indexed_row_loops<T>().take, width = x.width](const Rows& rows) {
          take({rows.at<int64_t>(index), rows.count, count, width}, rows.at<T>(source),
               rows.at<T>(out));
        };
      }
    }
    to.emit(std::move(gather), x.width + 4);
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
    const auto run = [=, add = indexed_row_loops<T>().add](const Rows& rows) {
      add({rows.at<int64_t>(index), rows.count, y.rows, y.width}, rows.at<T>(values),
          rows.at<double>(partial));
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
