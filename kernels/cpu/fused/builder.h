// What the steps of a group share while they become instructions: where each operand's tile is.
#pragma once

#include <utility>
#include <vector>

#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/kernels/cpu/fused/tile_program.h"

namespace twingrad::detail::cpu {

class Lowering {
 public:
  explicit Lowering(const FusedGroup& group)
      : group_(group), homes_(group.arrays.size(), kNoRegister) {}

  const FusedArray& array(std::int32_t id) const { return group_.arrays[id]; }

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

  RegisterId stage(const FusedOperand& operand, DType dtype);
  RegisterId stage_by_runs(const FusedOperand& x, DType dtype);

  const FusedGroup& group_;
  std::vector<RegisterId> homes_;
  HashMap<std::pair<std::int32_t, std::int64_t>, SmallVector<Staged, 1>>
      staged_;  // By array and offset.
};

// Defined in sums.cc, products.cc and indexing.cc.
void lower_fold(const FusedStep& step, Lowering& to);
void lower_sum_rows(const FusedStep& step, Lowering& to);
void lower_product(const FusedStep& step, Lowering& to);
void lower_outer_sum(const FusedStep& step, Lowering& to);
void lower_gather(const FusedStep& step, Lowering& to);
void lower_scatter(const FusedStep& step, Lowering& to);

}  // namespace twingrad::detail::cpu
