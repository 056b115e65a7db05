// Kernels that move or hash elements, whatever their meaning.
#include "twingrad/kernels/cpu/elementwise/copy.h"

#include <cstring>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/convert.h"
#include "twingrad/kernels/cpu/elementwise/tiling.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

constexpr std::int64_t kElementsPerTile = 4096;

}  // namespace

void copy(const Array& from, const Array& to) {
  const Converter convert = converter(from.dtype(), to.dtype());
  const BorrowedList<Array> arrays{from, to};
  const Tiling tiling(to.shape(), arrays, kElementsPerTile);
  parallel_for(tiling.tile_count(), kElementsPerTile, [&](std::int64_t begin, std::int64_t end) {
    tiling.visit(begin, end, [&](const Tile& tile) {
      convert(tile.patches[0], tile.patches[1], tile.rows, tile.columns);
    });
  });
}

Array copy_of(const Array& array, DType dtype) {
  Array result = Array::empty(array.shape(), dtype);
  copy(array, result);
  return result;
}

Array dense(const Array& array) {
  return !array.defined() || array.is_contiguous() ? array : copy_of(array, array.dtype());
}

void clear(const Array& array) {
  const std::int64_t item = itemsize(array.dtype());
  parallel_for(array.numel(), 1, [&](std::int64_t begin, std::int64_t end) {
    std::memset(array.bytes() + begin * item, 0, (end - begin) * item);
  });
}

void add_copy_kernels(KernelTable& table) { table.add_widened("unslice", unslice_kernel<clear>); }

}  // namespace twingrad::detail::cpu
