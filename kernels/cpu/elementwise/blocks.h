// An elementwise kernel is a function over one contiguous block. `elementwise.cc` drives it over
// whole arrays.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "twingrad/core/dtype.h"

namespace twingrad::detail::cpu {

inline constexpr int kMaxBlockInputs = 5;
inline constexpr int kMaxBlockOutputs = 3;

/// A null pointer is an absent input or an unwanted output. An output may be one of the inputs.
struct Block {
  const void* in[kMaxBlockInputs] = {};
  void* out[kMaxBlockOutputs] = {};
  std::int64_t size = 0;
};

using BlockFunction = void (*)(const Block& block);

/// One op on one dtype.
struct BlockKernel {
  std::string_view op;
  DType dtype = kBool;
  BlockFunction function = nullptr;
  std::array<DType, kMaxBlockInputs> input_types{};
  DType output_type = kBool;
  /// The same on one element. Only ops of one or two real inputs and one output have it.
  double (*single)(double a, double b) = nullptr;
  /// The formula's `kOperator` and `kAbsorbing`.
  char operator_symbol = 0;
  std::uint8_t absorbing = 0;
};

/// The kernel of an elementwise op for the dtype that it computes in. Throws if there is none.
const BlockKernel& block_kernel(std::string_view op, DType dtype);

/// float32 and float64, for the best SIMD target of this machine.
void add_simd_blocks(std::vector<BlockKernel>& blocks);
/// The other dtypes, and the formulas that mix types.
void add_scalar_blocks(std::vector<BlockKernel>& blocks);

}  // namespace twingrad::detail::cpu
