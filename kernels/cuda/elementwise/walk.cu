#include "twingrad/kernels/cuda/elementwise/walk.h"

#include <cstring>

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cuda/elements.h"

namespace twingrad::detail::gpu {
namespace {

void peel(Walk walk, const MergedDims& dims, int count, void (*start)(const Walk&)) {
  if (count == walk.rank) return start(walk);
  const MergedDim& outermost = dims[count - 1];
  for (int64_t i = 0; i < outermost.size; ++i) {
    for (int k = 0; k < Walk::kMostOperands && i > 0; ++k) {
      walk.operands[k].data += outermost.strides[k] * itemsize(walk.operands[k].dtype);
    }
    peel(walk, dims, count - 1, start);
  }
}

}  // namespace

void for_each_walk(const Shape& shape, Arrays arrays, void (*start)(const Walk&)) {
  if (extent(shape, 0, rank(shape)) == 0) return;
  const MergedDims dims = merged_dims(shape, arrays);
  Walk walk{.rank = std::min(static_cast<int>(dims.size()), Walk::kMostDims)};
  for (int d = 0; d < walk.rank; ++d) walk.count *= walk.sizes[d] = dims[d].size;
  for (std::size_t k = 0; k < arrays.size(); ++k) {
    const Array& array = arrays[k];
    if (!array.defined()) continue;
    Walk::Operand& operand = walk.operands[k] = {true, array.dtype()};
    if (array.rank() == 0 && array.device().is_cpu()) {
      std::memcpy(operand.number, array.bytes(), itemsize(array.dtype()));
    } else {
      operand.data = data<std::byte>(array);
    }
    for (int d = 0; d < walk.rank; ++d) operand.strides[d] = dims[d].strides[k];
  }
  peel(walk, dims, static_cast<int>(dims.size()), start);
}

Array number_as(const Array& weak, DType dtype) {
  Array number = Array::empty({}, dtype);
  cpu_backend().find_kernel("cast")->run({weak}, {number}, kNoAttrs);
  return number;
}

}  // namespace twingrad::detail::gpu
