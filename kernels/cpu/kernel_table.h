// The CPU's kernels by op name. Each family's file adds its own.
#pragma once

#include <memory>
#include <string_view>

#include "absl/container/flat_hash_map.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/kernels/kernel.h"

namespace twingrad::detail::cpu {

using KernelFunction = void (*)(Arrays in, Arrays out, const Attrs& attrs);

/// The dtypes that reach a dense kernel.
inline constexpr DTypeSet kComputeFloats{kFloat32, kFloat64};
inline constexpr DTypeSet kComputeInexact = kComputeFloats | kComplexes;
inline constexpr DTypeSet kComputeOrdered = kComputeFloats | kIntegers | DTypeSet{kBool};
inline constexpr DTypeSet kComputeNumbers = kComputeInexact | kIntegers;

/// The type for a sum of T that is taken term by term, where single precision would drift.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T,
                                std::conditional_t<kIsComplex<T>, std::complex<double>, double>>;

class KernelTable {
 public:
  void add(std::string_view op, std::unique_ptr<Kernel> kernel);
  /// `function` takes the arrays as they come.
  void add(std::string_view op, KernelFunction function);
  /// `function` sees float32 in place of the half types.
  void add_widened(std::string_view op, KernelFunction function);
  /// `function` sees contiguous arrays, and float32 in place of the half types.
  void add_dense(std::string_view op, KernelFunction function);

  const Kernel* find(std::string_view op) const;

 private:
  absl::flat_hash_map<std::string_view, std::unique_ptr<Kernel>> kernels_;
};

void add_copy_kernels(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_fill_kernels(KernelTable& table);
void add_group_reduce_kernels(KernelTable& table);
void add_group_softmax_kernels(KernelTable& table);
void add_grouping_kernels(KernelTable& table);
void add_index_kernels(KernelTable& table);
void add_layer_norm_kernels(KernelTable& table);
void add_linalg_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_order_kernels(KernelTable& table);
void add_reduce_kernels(KernelTable& table);
void add_scan_kernels(KernelTable& table);
void add_softmax_kernels(KernelTable& table);
void add_sparse_matmul_kernels(KernelTable& table);
void add_sparse_product_kernels(KernelTable& table);
void add_sparse_solve_kernels(KernelTable& table);
void add_step_kernels(KernelTable& table);

}  // namespace twingrad::detail::cpu
