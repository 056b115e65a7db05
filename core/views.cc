#include "twingrad/core/views.h"

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {

Array sliced(const Array& array, const Window& window) {
  Shape shape = array.shape();
  Shape strides = array.strides();
  const std::int64_t offset = window.start * strides[window.dim];
  shape[window.dim] = window.length;
  if (window.length > 1) strides[window.dim] *= window.step;  // Otherwise the step may be huge.
  return array.view(shape, strides, offset);
}

Array permuted(const Array& array, const Dims& order) {
  Shape shape;
  Shape strides;
  for (const std::int64_t dim : order) {
    shape.push_back(array.shape()[dim]);
    strides.push_back(array.strides()[dim]);
  }
  return array.view(shape, strides);
}

Array broadcast(const Array& array, const Shape& shape) {
  Shape strides;
  for (std::int64_t d = 0; d < rank(shape); ++d) {
    strides.push_back(broadcast_stride(array.shape(), array.strides(), d, rank(shape)));
  }
  return array.view(shape, strides);
}

// From the last dim on, each new dim is cut from a run: old dims that step through memory evenly.
std::optional<Shape> reshaped_strides(const Array& array, const Shape& shape) {
  if (array.is_contiguous()) return contiguous_strides(shape);
  Shape strides = shape;
  std::int64_t old = array.rank() - 1;
  std::int64_t run_size = 1;
  std::int64_t run_stride = 1;
  for (std::int64_t d = rank(shape) - 1; d >= 0; --d) {
    for (; run_size % shape[d] != 0; --old) {
      if (array.shape()[old] == 1) continue;
      if (run_size == 1) run_stride = array.strides()[old];
      if (array.strides()[old] != run_size * run_stride) return std::nullopt;
      run_size *= array.shape()[old];
    }
    strides[d] = run_stride;
    run_stride *= shape[d];
    run_size /= shape[d];
  }
  return strides;
}

}  // namespace twingrad::detail
