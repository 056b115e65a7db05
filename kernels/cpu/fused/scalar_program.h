// A group of single elements, where a call costs more than the arithmetic. Each value has a cell of
// its own, and one loop runs through compact operations, with real arithmetic inline. All other ops
// use the formulas of their block kernels, so that every result has the bits of eager execution.
#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/fused.h"

namespace twingrad::detail::cpu {

using CellId = std::int32_t;

struct ScalarProgram {
  explicit ScalarProgram(const FusedGroup& group);

  // clang-format off
  enum class Code : std::uint8_t {
    kAdd32, kSub32, kMul32, kDiv32,
    kAdd64, kSub64, kMul64, kDiv64,
    kMulAdd32, kMulMul32,  ///< (a b) + c and (a b) c, each rounded twice.
    kMulAdd64, kMulMul64,
    kSingle32, kSingle64,  ///< The kernel's `single`.
    kBatch32, kBatch64,    ///< The kernel on entry `a` of the batches.
    kBlock,                ///< The kernel on entry `a` of the calls.
    kConvert,              ///< Cell `a`, by entry `b` of the converters.
  };
  // clang-format on

  struct Operation {
    Operation(Code what, CellId first, CellId second, CellId result, CellId third = 0,
              std::uint8_t zeros = 0)
        : code(what), absorbing(zeros), a(first), b(second), out(result), c(third) {}

    Code code;
    /// A product's `kAbsorbing`. The next two bits are those of a second product.
    std::uint8_t absorbing;
    CellId a;
    CellId b;
    CellId out;
    /// A third cell, or an entry of the kernels.
    CellId c;
  };

  /// A negative cell is absent.
  struct Call {
    SmallVector<CellId, kMaxBlockInputs> in;
    SmallVector<CellId, kMaxBlockOutputs> out;
  };

  /// The input and the output of several calls of one op, which so share SIMD packs.
  using Batch = std::vector<std::pair<CellId, CellId>>;

  /// An element's way between an array and a cell.
  struct Transfer {
    std::int32_t address;
    std::int64_t offset;
    CellId cell;
    /// The commonest ones are spared the call, and have null here.
    Converter convert;
    bool is_wide;
  };

  CellId cell_count = 0;
  std::vector<Transfer> loads;
  std::vector<Operation> operations;
  std::vector<const BlockKernel*> kernels;
  std::vector<Call> calls;
  std::vector<Batch> batches;
  std::vector<Converter> converters;
  std::vector<Transfer> stores;
};

}  // namespace twingrad::detail::cpu
