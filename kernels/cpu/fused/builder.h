// What the steps of a group share while they become instructions: where each operand's tile is.
#pragma once

#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/kernels/cpu/elementwise/lines.h"
#include "twingrad/kernels/cpu/fused/tile_program.h"

namespace twingrad::detail::cpu {

/// Of element number `index` along dims of these sizes and strides.
std::int64_t offset_of(const Shape& sizes, const Shape& strides, std::int64_t index);

class Lowering {
 public:
  explicit Lowering(const FusedGroup& group)
      : group_(group), homes_(group.arrays.size(), kNoRegister), deferred_(group.arrays.size()) {}

  const FusedArray& array(std::int32_t id) const { return group_.arrays[id]; }
  /// Whether its rows are those of a tile already, or of an array without gaps.
  bool is_dense(const FusedOperand& x) const;
  bool is_same_in_each_row(const FusedOperand& x) const {
    return !array(x.array).is_made && x.row_strides == Shape{0};
  }

  /// Defined in lower.cc.
  void lower(const FusedStep& step);
  /// Leaves the step until something asks for its result in memory; see expressions.h.
  void defer(const FusedStep& step) { deferred_[step.outputs[0]] = &step; }
  /// The arithmetic step that waits to make an array, or null.
  const FusedStep* deferred(std::int32_t id) const {
    return is_listed(id) ? nullptr : deferred_[id];
  }
  /// Whether a gather waits to make it. Lines then read the rows of its source.
  bool is_listed(std::int32_t id) const {
    return deferred_[id] != nullptr && deferred_[id]->kind == FusedStep::kGather;
  }

  /// The current rows of the operand's array, from its element 0, unless they need a copy.
  std::optional<Line> rows_of(const FusedOperand& x, DType dtype, bool may_be_listed);
  /// A copy of a line whose elements are `step` apart.
  Line packed(const Line& line, std::int64_t step, std::int64_t length, DType dtype);
  /// The operand's current rows, contiguous and in `dtype`. They are copied only if need be.
  RegisterId tile_of(const FusedOperand& operand, DType dtype);
  /// The first element of an operand that comes from outside.
  RegisterId origin_of(const FusedOperand& operand);
  /// Where the current rows of an array that the group makes go.
  RegisterId home_of(std::int32_t id);
  /// For the second factor of products: the register that holds it packed, or else `kNoRegister`.
  RegisterId& packed_form_of(const FusedOperand& operand);
  RegisterId new_tile(std::int64_t width, DType dtype) {
    return program.add({Register::kTile, width * itemsize(dtype)});
  }

  /// Registers that are absent may stand in the instruction's lists.
  void emit(Instruction instruction, std::int64_t work_per_row);
  /// Copies a tile of `width` columns between two dtypes.
  void emit_conversion(RegisterId from, DType from_type, RegisterId to, DType to_type,
                       std::int64_t width);
  /// Copies the operand's current rows into `to`.
  void emit_copy(const FusedOperand& operand, RegisterId to, DType dtype);
  /// That copy, and the register that it reads. It may go into wider rows, from column `start` on.
  std::pair<RowsFunction, RegisterId> copier(const FusedOperand& x, RegisterId to, DType dtype,
                                             std::int64_t start = 0, std::int64_t row_width = 0);

  TileProgram program;

 private:
  struct Staged {
    FusedOperand operand;
    DType dtype;
    RegisterId tile;
    bool is_packed = false;
  };

  RegisterId contents_of(std::int32_t id);
  RegisterId stage(const FusedOperand& operand, DType dtype);
  RegisterId stage_by_runs(const FusedOperand& x, DType dtype);

  const FusedGroup& group_;
  std::vector<RegisterId> homes_;
  std::vector<const FusedStep*> deferred_;
  HashMap<std::int32_t, RegisterId> lists_;
  HashMap<std::array<std::int64_t, 4>, RegisterId> rows_;  // By array, first element and strides.
  HashMap<std::array<std::int64_t, 4>, RegisterId>
      packed_;  // By register, offset, step and length.
  HashMap<std::pair<std::int32_t, std::int64_t>, SmallVector<Staged, 1>>
      staged_;  // By array and offset.
};

// Defined in folds.cc, sums.cc, products.cc and indexing.cc.
void lower_fold(const FusedStep& step, Lowering& to);
/// The same on a dense tile `x` of the terms.
void lower_dense_fold(const FusedStep& step, RegisterId x, Lowering& to);
void lower_sum_rows(const FusedStep& step, Lowering& to);
void lower_product(const FusedStep& step, Lowering& to);
/// For a fold that multiplies matrices. Returns false if their rows would need a copy.
bool lower_matrix_by_matrix(const FusedStep& step, Lowering& to);
void lower_outer_sum(const FusedStep& step, Lowering& to);
void lower_gather(const FusedStep& step, Lowering& to);
/// In place of that: a tile with the address of each row.
RegisterId list_gathered_rows(const FusedStep& step, Lowering& to);
void lower_scatter(const FusedStep& step, Lowering& to);

}  // namespace twingrad::detail::cpu
