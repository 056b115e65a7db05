#include "twingrad/kernels/cpu/fused/builder.h"

#include <algorithm>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/fused/expressions.h"

namespace twingrad::detail::cpu {
namespace {

using std::int64_t;

// As when a long row is broadcast, or an element along one.
bool has_long_runs(const FusedOperand& x) {
  constexpr int64_t kLongRun = 2048;
  return x.width == 1 && x.row_sizes.back() >= kLongRun &&
         (x.row_strides.back() == 0 || x.row_strides.back() == 1);
}

int64_t offset_of_row(const FusedOperand& x, int64_t row) {
  return offset_of(x.row_sizes, x.row_strides, row);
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

// The same for all the columns of an operand, along one of its dims at a time.
class ColumnCopy {
 public:
  ColumnCopy(const FusedOperand& x, DType from, DType to, int64_t pitch)
      : convert_(converter(from, to)),
        length_(x.column_sizes.back()),
        step_(x.column_strides.back()),
        line_bytes_(length_ * itemsize(to)),
        pitch_(pitch) {
    for (int64_t column = 0; column < x.width; column += length_)
      starts_.push_back(offset_of(x.column_sizes, x.column_strides, column) * itemsize(from));
  }

  void operator()(std::byte* from, int64_t row_stride, std::byte* to, int64_t rows) const {
    for (const int64_t start : starts_)
      convert_patch(convert_, {from + start, row_stride, step_},
                    std::exchange(to, to + line_bytes_), pitch_, rows, length_);
  }

 private:
  Converter convert_;
  int64_t length_;
  int64_t step_;
  int64_t line_bytes_;
  int64_t pitch_;
  SmallVector<int64_t, 1> starts_;
};

void drop_absent(auto& ids) {
  ids.resize(std::remove(ids.begin(), ids.end(), kNoRegister) - ids.begin());
}

}  // namespace

int64_t offset_of(const Shape& sizes, const Shape& strides, int64_t index) {
  int64_t offset = 0;
  for (int64_t d = rank(sizes) - 1; d >= 0; index /= sizes[d--])
    offset += index % sizes[d] * strides[d];
  return offset;
}

bool Lowering::is_dense(const FusedOperand& x) const {
  const FusedArray& source = array(x.array);
  return x.column_strides == Shape{1} &&
         (source.is_made ? source.width == x.width
                         : x.row_sizes == Shape{1} || x.row_strides == Shape{x.width});
}

std::optional<Line> Lowering::rows_of(const FusedOperand& x, DType dtype, bool may_be_listed) {
  const FusedArray& source = array(x.array);
  if (source.dtype != dtype || x.row_sizes.size() > 1) return {};
  if (may_be_listed && is_listed(x.array)) {
    const auto [known, is_new] = lists_.try_emplace(x.array);
    if (is_new) known->second = list_gathered_rows(*deferred_[x.array], *this);
    return Line{.base = known->second, .is_listed = true};
  }
  if (source.is_made) return Line{contents_of(x.array), 1, 0, source.width};
  // The slices of rows that are read for the most part share a register, which is fetched ahead.
  const int64_t stride = x.row_strides[0];
  const bool is_slice = stride > 0 && stride <= 4 * x.width;
  const int64_t first = is_slice ? x.offset / stride * stride : x.offset;
  const int64_t width = is_slice || stride == 0 ? stride : 1;
  const int64_t item = itemsize(dtype);
  const auto [known, is_new] = rows_.try_emplace({x.array, first, stride, width});
  if (is_new) {
    known->second = program.add(
        {Register::kArray, width * item, 0, source.address, first * item, (stride - width) * item});
  }
  return Line{known->second, 1, -first, stride};
}

Line Lowering::packed(const Line& line, int64_t step, int64_t length, DType dtype) {
  const auto [known, is_new] = packed_.try_emplace({line.base, line.offset, step, length});
  if (is_new) {
    const RegisterId tile = known->second = new_tile(length, dtype);
    const auto run = [=, convert = converter(dtype, dtype)](const Rows& rows) {
      convert_patch(convert,
                    {rows.at(line.base) + line.offset * itemsize(dtype), line.row_stride, step},
                    rows.at(tile), length, rows.count, length);
    };
    emit({run, {line.base}, {tile}}, 2 * length);
  }
  return {known->second, 1, 0, length};
}

RegisterId Lowering::contents_of(std::int32_t id) {
  if (const FusedStep* const maker = std::exchange(deferred_[id], nullptr)) lower(*maker);
  return home_of(id);
}

RegisterId Lowering::tile_of(const FusedOperand& operand, DType dtype) {
  if (!operand.defined()) return kNoRegister;
  const std::pair key(operand.array, operand.offset);
  for (const Staged& staged : staged_[key]) {
    if (staged.operand == operand && staged.dtype == dtype && !staged.is_packed) return staged.tile;
  }
  const RegisterId tile = stage(operand, dtype);
  staged_[key].push_back({operand, dtype, tile});
  return tile;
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
    if (source.is_made) return contents_of(operand.array);
    return program.add(
        {Register::kArray, operand.width * item, 0, source.address, operand.offset * item});
  }
  if (is_same_in_each_row(operand)) {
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
  if ((dtype == kFloat32 || dtype == kFloat64) && array(operand.array).dtype == dtype &&
      operand.row_sizes.size() == 1) {
    const FusedStep copy{.kind = FusedStep::kConvert, .dtype = dtype, .inputs = {operand}};
    if (!is_same_in_each_row(operand) && has_long_lines(copy, *this))
      return lower_arithmetic(copy, *this, {to, 1, 0, operand.width}, Storing::kPlain);
  }
  auto [run, from] = copier(operand, to, dtype);
  emit({std::move(run), {from}, {to}}, operand.width);
}

std::pair<RowsFunction, RegisterId> Lowering::copier(const FusedOperand& x, RegisterId to,
                                                     DType dtype, int64_t start,
                                                     int64_t row_width) {
  const FusedArray& source = array(x.array);
  const int64_t item = itemsize(source.dtype);
  const int64_t to_item = itemsize(dtype);
  const int64_t pitch = std::max(row_width, x.width);
  const ColumnCopy copy(x, source.dtype, dtype, pitch);
  if (source.is_made) {
    const RegisterId from = contents_of(x.array);
    return {[=, offset = x.offset, made_width = source.width](const Rows& rows) {
              copy(rows.at(from) + offset * item, made_width, rows.at(to) + start * to_item,
                   rows.count);
            },
            from};
  }

  // In runs along the innermost dim of the rows.
  const RegisterId from = origin_of(x);
  return {[=](const Rows& rows) {
            for (int64_t done = 0, run = 0; done < rows.count; done += run) {
              const int64_t row = rows.first + done;
              run = std::min(rows.count - done, x.row_sizes.back() - row % x.row_sizes.back());
              copy(rows.at(from) + offset_of_row(x, row) * item, x.row_strides.back(),
                   rows.at(to) + (done * pitch + start) * to_item, run);
            }
          },
          from};
}

}  // namespace twingrad::detail::cpu
