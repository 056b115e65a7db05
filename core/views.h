// Views share their source's storage. Callers have checked the arguments and wrapped the dims.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/core/array.h"

namespace twingrad::detail {

/// `length` positions along `dim`, from `start` on and `step` apart. The step may be negative.
struct Window {
  std::int64_t dim = 0;
  std::int64_t start = 0;
  std::int64_t length = 0;
  std::int64_t step = 1;
};

Array sliced(const Array& array, const Window& window);
Array permuted(const Array& array, const Dims& order);
Array broadcast(const Array& array, const Shape& shape);

/// The strides under which `array`'s elements have `shape` in the same row-major order, if any do.
std::optional<Shape> reshaped_strides(const Array& array, const Shape& shape);

/// `array`'s stride along dim `dim` of a shape of rank `rank` that it is broadcast to.
inline std::int64_t broadcast_stride(const Array& array, std::int64_t dim, std::int64_t rank) {
  const std::int64_t own = dim - (rank - array.rank());
  return own < 0 || array.shape()[own] == 1 ? 0 : array.strides()[own];
}

}  // namespace twingrad::detail
