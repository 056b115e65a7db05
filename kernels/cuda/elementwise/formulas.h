// The elementwise kernels, as a table that eager execution and fused groups share.
#pragma once

#include <string>
#include <vector>

#include "twingrad/kernels/cuda/elementwise/walk.h"

namespace twingrad::detail::gpu {

/// One op, for the dtype that it computes in.
struct FormulaKernel {
  std::string_view op;
  DType dtype = kBool;
  /// The inputs are its first operands, and the outputs follow.
  void (*start)(const Walk&) = nullptr;
  /// Its function in generated source.
  std::string spelling{};
  std::vector<DType> input_types{};
  DType output_type = kBool;
  bool has_many_outputs = false;
  bool refuses_zero_divisor = false;
};

/// Throws if there is none.
const FormulaKernel& formula_kernel(std::string_view op, DType dtype);

// nvcc is slow, so these are in two files, which it can compile side by side.
void add_unary_formulas(std::vector<FormulaKernel>& kernels);
void add_binary_formulas(std::vector<FormulaKernel>& kernels);

}  // namespace twingrad::detail::gpu
