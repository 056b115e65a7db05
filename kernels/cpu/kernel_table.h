// The CPU's kernels by op name. Each family's file adds its own.
#pragma once

#include "twingrad/kernels/table.h"

namespace twingrad::detail::cpu {

/// The type for a sum of T that is taken term by term, where single precision would drift.
template <class T>
using Wide = std::conditional_t<std::is_integral_v<T>, T,
                                std::conditional_t<kIsComplex<T>, std::complex<double>, double>>;

void add_attention_kernels(KernelTable& table);
void add_convolution_kernels(KernelTable& table);
void add_copy_kernels(KernelTable& table);
void add_dft_kernel(KernelTable& table);
void add_elementwise_kernels(KernelTable& table);
void add_exponential_kernel(KernelTable& table);
void add_fill_kernels(KernelTable& table);
void add_fingerprint_kernel(KernelTable& table);
void add_group_reduce_kernels(KernelTable& table);
void add_group_softmax_kernels(KernelTable& table);
void add_grouping_kernels(KernelTable& table);
void add_index_kernels(KernelTable& table);
void add_layer_norm_kernels(KernelTable& table);
void add_linalg_kernels(KernelTable& table);
void add_matmul_kernels(KernelTable& table);
void add_order_kernels(KernelTable& table);
void add_orthogonal_kernels(KernelTable& table);
void add_product_kernels(KernelTable& table);
void add_product_slope_kernels(KernelTable& table);
void add_reduce_kernels(KernelTable& table);
void add_scan_kernels(KernelTable& table);
void add_softmax_kernels(KernelTable& table);
void add_sparse_matmul_kernels(KernelTable& table);
void add_sparse_product_kernels(KernelTable& table);
void add_special_kernels(KernelTable& table);
void add_step_kernels(KernelTable& table);
void add_triangular_kernels(KernelTable& table);

}  // namespace twingrad::detail::cpu
