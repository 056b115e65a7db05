#include "twingrad/kernels/cpu/fused/builder.h"

#include <algorithm>

#include "twingrad/kernels/cpu/elementwise/convert.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

bool is_dense(const FusedOperand& x) {
  return x.row_sizes.size() == 1 && (x.row_sizes[0] == 1 || x.row_strides[0] == x.width) &&
         (x.width == 1 || x.column_stride == 1);
}

// As when a long row is broadcast, or an element along one.
bool has_long_runs(const FusedOperand& x) {
  constexpr int64_t kLongRun = 2048;
  return x.width == 1 && x.row_sizes.back() >= kLongRun &&
         (x.row_strides.back() == 0 || x.row_strides.back() == 1);
}

int64_t offset_of_row(const FusedOperand& x, int64_t row) {
  int64_t offset = 0;
  for (int64_t d = std::ssize(x.row_sizes) - 1; d >= 0; row /= x.row_sizes[d--])
    offset += row % x.row_sizes[d] * x.row_strides[d];
  return offset;
}

// Narrow rows go faster as long columns. The rows of `to` are `pitch` apart.
void convert_patch(Converter convert, const Patch& from, std::byte* to, int64_t pitch, int64_t rows,
                   int64_t width) {
  constexpr int64_t kNarrow = 4;
  if (from.row_stride == from.column_stride * width && pitch == width)
    return convert(from, {to, 0, 1}, 1, rows * width);
  if (width > kNarrow || (from.column_stride == 0 && width > 1))
    return convert(from, {to, pitch, 1}, rows, width);
  convert({from.data, from.column_stride, from.row_stride}, {to, 1, pitch}, width, rows);
}

void drop_absent(auto& ids) {
  ids.resize(std::remove(ids.begin(), ids.end(), kNoRegister) - ids.begin());
}

}  // namespace

RegisterId Lowering::tile_of(const FusedOperand& operand, DType dtype) {
  if (!operand.defined()) return kNoRegister;
  SmallVector<Staged, 1>& known = staged_[{operand.array, operand.offset}];
  for (const Staged& staged : known) {
    if (staged.operand == operand && staged.dtype == dtype && !staged.is_packed) return staged.tile;
  }
  return known.emplace_back(Staged{operand, dtype, stage(operand, dtype)}).tile;
}

RegisterId& Lowering::packed_form_of(const FusedOperand& operand) {
  SmallVector<Staged, 1>& known = staged_[{operand.array, operand.offset}];
  for (Staged& staged : known) {
    if (staged.operand == operand && staged.is_packed) return staged.tile;
  }
  return known.emplace_back(Staged{operand, array(operand.array).dtype, kNoRegister, true}).tile;
}

RegisterId Lowering::stage(const FusedOperand& operand, DType dtype) {
  const FusedArray& source = array(operand.array);
  const int64_t item = itemsize(dtype);
  if (source.dtype == dtype && is_dense(operand)) {
    if (!source.is_made) {
      return program.add(
          {Register::kArray, operand.width * item, 0, source.address, operand.offset * item});
    }
    if (source.width == operand.width) return home_of(operand.array);
  }
  if (!source.is_made && operand.row_strides == Shape{0}) {
    const RegisterId same_rows = program.add({Register::kShared, operand.width * item});
    program.setup.push_back(copier(operand, same_rows, dtype).first);
    return same_rows;
  }
  if (!source.is_made && source.dtype == dtype && is_floating(dtype) && has_long_runs(operand))
    return stage_by_runs(operand, dtype);
  const RegisterId tile = new_tile(operand.width, dtype);
  emit_copy(operand, tile, dtype);
  return tile;
}

// Within a run, the tile is read where it lies or, if that is one element, stays what it was.
RegisterId Lowering::stage_by_runs(const FusedOperand& x, DType dtype) {
  const RegisterId buffer = program.add({Register::kOwnTile, itemsize(dtype)});
  const auto [copy, origin] = copier(x, buffer, dtype);
  const RegisterId tile = origin_of(x);
  const auto run = [=, copy = copy, origin = origin](const Rows& rows) {
    const int64_t length = x.row_sizes.back();
    const int64_t in_run = rows.first % length;
    if (in_run + rows.count <= length) {
      if (x.row_strides.back() == 1) {
        rows.registers[tile] = rows.at(origin) + offset_of_row(x, rows.first) * itemsize(dtype);
        return;
      }
      if (rows.at(tile) == rows.at(buffer) && in_run >= rows.height) return;
    }
    copy(rows);
    rows.registers[tile] = rows.at(buffer);
  };
  emit({run, {origin}, {buffer}}, 1);
  return tile;
}

RegisterId Lowering::origin_of(const FusedOperand& operand) {
  const FusedArray& source = array(operand.array);
  return program.add(
      {Register::kArray, 0, 0, source.address, operand.offset * itemsize(source.dtype)});
}

RegisterId Lowering::home_of(std::int32_t id) {
  if (id < 0) return kNoRegister;
  const FusedArray& made = array(id);
  if (homes_[id] == kNoRegister) {
    homes_[id] = program.add({made.address < 0 ? Register::kTile : Register::kArray,
                              made.width * itemsize(made.dtype), 0, made.address});
  }
  return homes_[id];
}

void Lowering::emit(Instruction instruction, int64_t work_per_row) {
  drop_absent(instruction.reads);
  drop_absent(instruction.writes);
  program.body.push_back(std::move(instruction));
  program.work_per_row += work_per_row;
}

void Lowering::emit_conversion(RegisterId from, DType from_type, RegisterId to, DType to_type,
                               int64_t width) {
  const auto run = [=, convert = converter(from_type, to_type)](const Rows& rows) {
    convert({rows.at(from), 0, 1}, {rows.at(to), 0, 1}, 1, rows.count * width);
  };
  emit({run, {from}, {to}}, width);
}

void Lowering::emit_copy(const FusedOperand& operand, RegisterId to, DType dtype) {
  auto [run, from] = copier(operand, to, dtype);
  emit({std::move(run), {from}, {to}}, operand.width);
}

std::pair<RowsFunction, RegisterId> Lowering::copier(const FusedOperand& x, RegisterId to,
                                                     DType dtype, int64_t start,
                                                     int64_t row_width) {
  const FusedArray& source = array(x.array);
  const Converter convert = converter(source.dtype, dtype);
  const int64_t item = itemsize(source.dtype);
  const int64_t to_item = itemsize(dtype);
  const int64_t pitch = std::max(row_width, x.width);
  if (source.is_made) {
    const RegisterId from = home_of(x.array);
    return {[=, made_width = source.width](const Rows& rows) {
              convert_patch(convert, {rows.at(from) + x.offset * item, made_width, x.column_stride},
                            rows.at(to) + start * to_item, pitch, rows.count, x.width);
            },
            from};
  }

  // In runs along the innermost dim of the rows.
  const RegisterId from = origin_of(x);
  return {[=](const Rows& rows) {
            for (int64_t done = 0, run = 0; done < rows.count; done += run) {
              const int64_t row = rows.first + done;
              run = std::min(rows.count - done, x.row_sizes.back() - row % x.row_sizes.back());
              convert_patch(convert,
                            {rows.at(from) + offset_of_row(x, row) * item, x.row_strides.back(),
                             x.column_stride},
                            rows.at(to) + (done * pitch + start) * to_item, pitch, run, x.width);
            }
          },
          from};
}

}  // namespace twingrad::detail::cpu
