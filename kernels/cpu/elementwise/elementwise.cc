// The one driver of all elementwise kernels: strides, broadcasting, half types and threads. What is
// not a contiguous block of the right dtype passes through a buffer that stays in L1.
#include <algorithm>
#include <array>
#include <vector>

#include "twingrad/core/backend.h"
#include "twingrad/core/containers/hash_tables.h"
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/blocks.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/elementwise/strided_arithmetic.h"
#include "twingrad/kernels/cpu/elementwise/tiling.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

constexpr std::int64_t kBufferBytes = 4096;
// Operands that are worth splitting have left the nearest caches, so fetching them counts too.
constexpr std::int64_t kWorkPerElement = 2;

// Presents one operand's patch of each tile as a contiguous block.
class Staging {
 public:
  void bind(DType stored, DType computed) {
    stored_ = stored;
    computed_ = computed;
  }

  const void* read(const Patch& patch, const Tile& tile) {
    if (is_block(patch, tile)) return patch.data;
    // A broadcast operand often shows the same elements to tile after tile.
    if (patch.data != held_ || tile.columns != held_columns_ || tile.rows > held_rows_) {
      converter(stored_, computed_)(patch, buffer(tile), tile.rows, tile.columns);
      held_ = patch.data;
      held_rows_ = tile.rows;
      held_columns_ = tile.columns;
    }
    return buffer_;
  }

  void* destination(const Patch& patch, const Tile& tile) {
    return is_block(patch, tile) ? patch.data : buffer_;
  }

  void write_back(const Patch& patch, const Tile& tile) {
    if (is_block(patch, tile)) return;
    converter(computed_, stored_)(buffer(tile), patch, tile.rows, tile.columns);
  }

 private:
  bool is_block(const Patch& patch, const Tile& tile) const {
    return stored_ == computed_ && (tile.columns == 1 || patch.column_stride == 1) &&
           (tile.rows == 1 || patch.row_stride == tile.columns);
  }
  Patch buffer(const Tile& tile) { return {buffer_, tile.columns, 1}; }

  DType stored_ = kBool;
  DType computed_ = kBool;
  const std::byte* held_ = nullptr;
  std::int64_t held_rows_ = 0;
  std::int64_t held_columns_ = 0;
  alignas(64) std::byte buffer_[kBufferBytes];
};

[[gnu::noinline]] void run_tiled(const BlockKernel& kernel, Arrays in, Arrays out,
                                 const Shape& shape) {
  BorrowedList<Array> arrays;
  arrays.append(in.begin(), in.end());
  arrays.append(out.begin(), out.end());
  const Arrays all = arrays;
  const std::int64_t tile_size =
      kBufferBytes / std::max(itemsize(kernel.dtype), itemsize(kernel.output_type));
  const Tiling tiling(shape, all, tile_size);
  const std::int64_t work = tile_size * kWorkPerElement;

  parallel_for(tiling.tile_count(), work, [&](std::int64_t begin, std::int64_t end) {
    Staging stagings[kMaxOperands];
    for (std::size_t k = 0; k < all.size(); ++k) {
      if (!all[k].defined()) continue;
      stagings[k].bind(all[k].dtype(), k < in.size() ? kernel.input_types[k] : kernel.output_type);
    }
    tiling.visit(begin, end, [&](const Tile& tile) {
      Block block{.size = tile.rows * tile.columns};
      for (std::size_t k = 0; k < all.size(); ++k) {
        if (!all[k].defined()) continue;
        if (k < in.size()) {
          block.in[k] = stagings[k].read(tile.patches[k], tile);
        } else {
          block.out[k - in.size()] = stagings[k].destination(tile.patches[k], tile);
        }
      }
      kernel.function(block);
      for (std::size_t k = in.size(); k < all.size(); ++k) {
        if (all[k].defined()) stagings[k].write_back(tile.patches[k], tile);
      }
    });
  });
}

// A short block whose only other operands are single numbers, as in 0.5 * x, needs no tiling.
// `block` has the address of each array.
bool run_with_numbers(const BlockKernel& kernel, Arrays in, Arrays out, Block block) {
  const auto is_block = [&](const Array& x, DType dtype) {
    return !x.defined() || (x.dtype() == dtype && x.is_contiguous() && x.numel() == block.size);
  };
  if (block.size * itemsize(kernel.dtype) > kBufferBytes ||
      !std::all_of(out.begin(), out.end(),
                   [&](const Array& y) { return is_block(y, kernel.output_type); }))
    return false;
  alignas(64) std::byte buffers[kMaxBlockInputs][kBufferBytes];
  for (std::size_t k = 0; k < in.size(); ++k) {
    if (is_block(in[k], kernel.input_types[k])) continue;
    if (in[k].numel() != 1) return false;
    converter(in[k].dtype(), kernel.input_types[k])({in[k].bytes(), 0, 0}, {buffers[k], 0, 1}, 1,
                                                    block.size);
    block.in[k] = buffers[k];
  }
  kernel.function(block);
  return true;
}

void run_in_parts(const BlockKernel& kernel, const Block& whole) {
  constexpr std::int64_t kStep = 1024;  // So that each part starts on a cache line.
  constexpr std::int64_t kWork = kStep * kWorkPerElement;
  parallel_for(ceil_div(whole.size, kStep), kWork, [&](std::int64_t begin, std::int64_t end) {
    const std::int64_t first = begin * kStep;
    Block part{.size = std::min(end * kStep, whole.size) - first};
    for (int k = 0; k < kMaxBlockInputs; ++k) {
      if (whole.in[k] == nullptr) continue;
      part.in[k] =
          static_cast<const std::byte*>(whole.in[k]) + first * itemsize(kernel.input_types[k]);
    }
    for (int k = 0; k < kMaxBlockOutputs; ++k) {
      if (whole.out[k] == nullptr) continue;
      part.out[k] = static_cast<std::byte*>(whole.out[k]) + first * itemsize(kernel.output_type);
    }
    kernel.function(part);
  });
}

class ElementwiseKernel final : public Kernel {
 public:
  void add(const BlockKernel& block) { by_dtype_[static_cast<std::size_t>(block.dtype)] = block; }

  const BlockKernel& in_dtype(DType dtype) const {
    const BlockKernel& kernel = by_dtype_[static_cast<std::size_t>(compute_type(dtype))];
    if (kernel.function == nullptr) fail(ErrorCode::kDType, "no kernel takes ", dtype);
    return kernel;
  }

  void run(Arrays in, Arrays out, const Attrs& /*attrs*/) const override {
    if (!run_on_one_element(in, out)) run_on_many(in, out);
  }

 private:
  // Code on scalars would otherwise spend more on setting up a block than on its formula.
  bool run_on_one_element(Arrays in, Arrays out) const {
    const Array& y = out[0];
    if (!y.defined() || y.numel() != 1) return false;
    const auto single = by_dtype_[static_cast<std::size_t>(y.dtype())].single;
    const Array& a = in[0];
    const Array& b = in[in.size() - 1];
    if (single == nullptr || a.dtype() != y.dtype() || b.dtype() != y.dtype()) return false;
    if (y.dtype() == kFloat64) {
      *y.data<double>() = single(*a.data<double>(), *b.data<double>());
    } else {
      *y.data<float>() = static_cast<float>(single(*a.data<float>(), *b.data<float>()));
    }
    return true;
  }

  [[gnu::noinline]] void run_on_many(Arrays in, Arrays out) const {
    const auto* const result =
        std::find_if(out.begin(), out.end(), [](const Array& y) { return y.defined(); });
    if (result == out.end()) return;
    const Array& first = *result;
    const BlockKernel& kernel = in_dtype(elementwise_type(in));

    // Contiguous arrays of the kernel's own types are one block already.
    Block block{.size = first.numel()};
    bool whole = true;
    const auto whole_block = [&](const Array& array, DType dtype) -> void* {
      if (!array.defined()) return nullptr;
      whole =
          whole && array.dtype() == dtype && array.is_contiguous() && array.numel() == block.size;
      return array.bytes();
    };
    for (std::size_t k = 0; k < in.size(); ++k) {
      block.in[k] = whole_block(in[k], kernel.input_types[k]);
    }
    for (std::size_t k = 0; k < out.size(); ++k) {
      block.out[k] = whole_block(out[k], kernel.output_type);
    }
    if (!whole && (run_with_numbers(kernel, in, out, block) || run_on_lines(kernel, in, first)))
      return;
    if (!whole) return run_tiled(kernel, in, out, first.shape());
    if (block.size < 2 * kWorkPerPiece / kWorkPerElement) return kernel.function(block);
    run_in_parts(kernel, block);
  }

  std::array<BlockKernel, kDTypeCount> by_dtype_;
};

}  // namespace

const BlockKernel& block_kernel(std::string_view op, DType dtype) {
  const auto* const kernel = dynamic_cast<const ElementwiseKernel*>(cpu_backend().find_kernel(op));
  if (kernel == nullptr) fail(ErrorCode::kInternal, op, " has no block kernel");
  return kernel->in_dtype(dtype);
}

void add_elementwise_kernels(KernelTable& table) {
  std::vector<BlockKernel> blocks;
  add_simd_blocks(blocks);
  add_scalar_blocks(blocks);
  HashMap<std::string_view, std::unique_ptr<ElementwiseKernel>> kernels;
  for (const BlockKernel& block : blocks) {
    std::unique_ptr<ElementwiseKernel>& kernel = kernels[block.op];
    if (!kernel) kernel = std::make_unique<ElementwiseKernel>();
    kernel->add(block);
  }
  for (auto& [op, kernel] : kernels) table.add(op, std::move(kernel));
}

}  // namespace twingrad::detail::cpu
