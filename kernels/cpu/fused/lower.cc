// From a group's steps to instructions. The steps that work element by element are here.
#include <algorithm>
#include <array>

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/fused/builder.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

void lower_map(const FusedStep& step, Lowering& to) {
  const BlockKernel& kernel = block_kernel(step.op, step.dtype);
  const int64_t width = to.array(*std::max_element(step.outputs.begin(), step.outputs.end())).width;
  Instruction map;
  for (const FusedOperand& x : step.inputs) {
    map.reads.push_back(to.tile_of(x, kernel.input_types[map.reads.size()]));
  }
  // A half type is rounded after each op, as it is in eager execution.
  const auto is_rounded = [&](std::int32_t id) {
    return id >= 0 && to.array(id).dtype != kernel.output_type;
  };
  for (const std::int32_t id : step.outputs) {
    map.writes.push_back(is_rounded(id) ? to.new_tile(width, kernel.output_type) : to.home_of(id));
  }
  const auto outputs = map.writes;
  map.run = [function = kernel.function, width, inputs = map.reads, outputs](const Rows& rows) {
    Block block{.size = rows.count * width};
    for (std::size_t i = 0; i < inputs.size(); ++i) block.in[i] = rows.at(inputs[i]);
    for (std::size_t k = 0; k < outputs.size(); ++k) block.out[k] = rows.at(outputs[k]);
    function(block);
  };
  map.works_in_place = outputs.size() == 1 && kernel.output_type == kernel.input_types[0];
  to.emit(std::move(map), width);
  for (std::size_t k = 0; k < outputs.size(); ++k) {
    const std::int32_t id = step.outputs[k];
    if (is_rounded(id))
      to.emit_conversion(outputs[k], kernel.output_type, to.home_of(id), to.array(id).dtype, width);
  }
}

void lower_join(const FusedStep& step, Lowering& to) {
  const FusedArray& y = to.array(step.outputs[0]);
  Instruction join;
  join.writes = {to.home_of(step.outputs[0])};
  std::vector<RowsFunction> copies;
  for (const FusedOperand& x : step.inputs) {
    auto [copy, from] = to.copier(x, join.writes[0], y.dtype, step.starts[copies.size()], y.width);
    copies.push_back(std::move(copy));
    join.reads.push_back(from);
  }
  join.run = [copies = std::move(copies)](const Rows& rows) {
    for (const RowsFunction& copy : copies) copy(rows);
  };
  to.emit(std::move(join), y.width);
}

// Some columns of a wider tile.
struct Columns {
  RegisterId source;
  int64_t start;
  int64_t width;
};

void lower_pad(const FusedStep& step, Lowering& to) {
  const int64_t pitch = to.array(step.outputs[0]).width;
  Instruction pad;
  std::vector<Columns> parts;
  for (const FusedOperand& x : step.inputs) {
    parts.push_back({to.tile_of(x, step.dtype), step.starts[parts.size()], x.width});
    pad.reads.push_back(parts.back().source);
  }
  pad.writes = {to.home_of(step.outputs[0])};
  visit_dtype<kComputeFloats>(step.dtype, [&]<class T>() {
    pad.run = [parts, pitch, out = pad.writes[0]](const Rows& rows) {
      std::fill_n(rows.at<T>(out), rows.count * pitch, T(0));
      for (const auto& [source, start, width] : parts) {
        const T* x = rows.at<T>(source);
        T* y = rows.at<T>(out) + start;
        for (int64_t row = 0; row < rows.count; ++row, x += width, y += pitch) {
          for (int64_t c = 0; c < width; ++c) y[c] += x[c];
        }
      }
    };
  });
  to.emit(std::move(pad), pitch);
}

void lower_convert(const FusedStep& step, Lowering& to) {
  to.emit_copy(step.inputs[0], to.home_of(step.outputs[0]), to.array(step.outputs[0]).dtype);
}

}  // namespace

TileProgram lower(const FusedGroup& group) {
  // In the order of `FusedStep::Kind`.
  constexpr std::array kLower = {lower_map,       lower_convert, lower_join,   lower_pad,
                                 lower_fold,      lower_product, lower_gather, lower_sum_rows,
                                 lower_outer_sum, lower_scatter};
  Lowering lowering(group);
  lowering.program.registers.reserve(2 * group.arrays.size());
  lowering.program.body.reserve(2 * group.steps.size());
  for (const FusedStep& step : group.steps) kLower.at(step.kind)(step, lowering);
  return std::move(lowering.program);
}

}  // namespace twingrad::detail::cpu
