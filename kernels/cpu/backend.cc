#include "twingrad/core/backend.h"

#include <cstring>

#include "twingrad/core/runtime/allocator.h"
#include "twingrad/core/runtime/process_state.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/fused/fuse.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/scatter/group_tasks.h"

namespace twingrad::detail {
namespace cpu {
namespace {

class CpuBackend final : public Backend {
 public:
  CpuBackend() {
    add_attention_kernels(kernels_);
    add_convolution_kernels(kernels_);
    add_copy_kernels(kernels_);
    add_dft_kernel(kernels_);
    add_elementwise_kernels(kernels_);
    add_exponential_kernel(kernels_);
    add_fill_kernels(kernels_);
    add_fingerprint_kernel(kernels_);
    add_group_reduce_kernels(kernels_);
    add_group_softmax_kernels(kernels_);
    add_grouping_kernels(kernels_);
    add_index_kernels(kernels_);
    add_layer_norm_kernels(kernels_);
    add_linalg_kernels(kernels_);
    add_matmul_kernels(kernels_);
    add_order_kernels(kernels_);
    add_orthogonal_kernels(kernels_);
    add_product_kernels(kernels_);
    add_product_slope_kernels(kernels_);
    add_reduce_kernels(kernels_);
    add_scan_kernels(kernels_);
    add_softmax_kernels(kernels_);
    add_sparse_matmul_kernels(kernels_);
    add_sparse_product_kernels(kernels_);
    add_special_kernels(kernels_);
    add_step_kernels(kernels_);
    add_triangular_kernels(kernels_);
  }

  std::string_view name() const override { return "cpu"; }
  void* allocate(std::size_t bytes, int /*index*/) const override {
    return detail::allocate(bytes);
  }
  void deallocate(void* block, std::size_t bytes, int /*index*/) const noexcept override {
    detail::deallocate(block, bytes);
  }
  void copy(void* to, const void* from, std::size_t bytes, int /*index*/) const override {
    std::memcpy(to, from, bytes);
  }
  const Kernel* find_kernel(std::string_view op) const override { return kernels_.find(op); }
  bool takes_unsorted_groups(std::int64_t row_bytes, std::int64_t rows,
                             std::int64_t groups) const override {
    return takes_in_memory_order(row_bytes, rows, groups);
  }
  Fusion fusion() const override { return Fusion::kRows; }
  std::shared_ptr<const FusedKernel> fuse(const FusedGroup& group, int /*index*/) const override {
    return cpu::fuse(group);
  }

 private:
  KernelTable kernels_{cpu::copy};
};

}  // namespace
}  // namespace cpu

// Never destroyed, so that tensors in static storage can outlive everything else.
const Backend& cpu_backend() {
  return made_once([] { return cpu::CpuBackend(); });
}

}  // namespace twingrad::detail
