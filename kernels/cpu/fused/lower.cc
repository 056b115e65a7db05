// From a group's steps to instructions. The steps that work element by element are here.
#include <algorithm>
#include <array>

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/fused/builder.h"
#include "twingrad/kernels/cpu/fused/expressions.h"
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

void lower_pad(const FusedStep& step, Lowering& to) {
  const Line out{to.home_of(step.outputs[0]), 1, 0, to.array(step.outputs[0]).width};
  std::vector<Window> windows;
  for (const FusedOperand& x : step.inputs)
    windows.push_back({0, step.starts[windows.size()], x.width});
  const bool fills_once = tile_one_dim(windows, {out.row_stride});
  if (!fills_once) Expressions(to, step.dtype).emit({{}, out.row_stride, out});
  for (std::size_t i = 0; i < step.inputs.size(); ++i) {
    lower_arithmetic({.kind = FusedStep::kConvert, .dtype = step.dtype, .inputs = {step.inputs[i]}},
                     to, {out.base, 1, step.starts[i], out.row_stride},
                     fills_once ? Storing::kAddedToZero : Storing::kAdded);
  }
}

void lower_convert(const FusedStep& step, Lowering& to) {
  to.emit_copy(step.inputs[0], to.home_of(step.outputs[0]), to.array(step.outputs[0]).dtype);
}

bool may_be_listed(const FusedStep& step) {
  constexpr int64_t kShortestRowBytes = 64;
  return step.kind == FusedStep::kGather && (step.dtype == kFloat32 || step.dtype == kFloat64) &&
         step.inputs[0].column_strides == Shape{1} &&
         step.inputs[0].width * itemsize(step.dtype) >= kShortestRowBytes;
}

// Which steps wait for their readers; see expressions.h.
std::vector<bool> steps_to_defer(const FusedGroup& group) {
  // On fewer elements, an expression spends its time on the ends of its lines.
  constexpr int64_t kFewestElements = 256;
  constexpr int kMostNested = 12;
  std::vector<int64_t> reads(group.arrays.size());
  for (const FusedStep& step : group.steps) {
    for (const FusedOperand& x : step.inputs) {
      if (x.defined()) reads[x.array] += x.width;
    }
  }
  std::vector<int> depths(group.arrays.size());
  std::vector<bool> defers;
  for (const FusedStep& step : group.steps) {
    int depth = 0;
    for (const FusedOperand& x : step.inputs)
      depth = std::max(depth, x.defined() ? depths[x.array] : 0);
    const std::int32_t id = std::max(step.outputs[0], 0);
    const FusedArray& y = group.arrays[id];
    defers.push_back(y.address < 0 && y.rows * y.width >= kFewestElements &&
                     (may_be_listed(step) ||
                      (reads[id] <= y.width && depth < kMostNested && is_arithmetic(step, group))));
    if (defers.back()) depths[id] = depth + 1;
  }
  return defers;
}

}  // namespace

void Lowering::lower(const FusedStep& step) {
  // In the order of `FusedStep::Kind`.
  constexpr std::array kLower = {lower_map,       lower_convert, lower_join,   lower_pad,
                                 lower_fold,      lower_product, lower_gather, lower_sum_rows,
                                 lower_outer_sum, lower_scatter};
  if (!is_arithmetic(step, group_) || !suits_lines(step, *this))
    return kLower.at(step.kind)(step, *this);
  lower_arithmetic(step, *this, {home_of(step.outputs[0]), 1, 0, step.inputs[0].width},
                   Storing::kPlain);
}

TileProgram lower(const FusedGroup& group) {
  Lowering lowering(group);
  lowering.program.registers.reserve(2 * group.arrays.size());
  lowering.program.body.reserve(2 * group.steps.size());
  const std::vector<bool> defers = steps_to_defer(group);
  for (std::size_t i = 0; i < defers.size(); ++i)
    defers[i] ? lowering.defer(group.steps[i]) : lowering.lower(group.steps[i]);
  return std::move(lowering.program);
}

}  // namespace twingrad::detail::cpu
