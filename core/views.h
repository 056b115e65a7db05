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

  friend bool operator==(const Window&, const Window&) = default;
};

Array sliced(const Array& array, const Window& window);
Array permuted(const Array& array, const Dims& order);
Array broadcast(const Array& array, const Shape& shape);

/// The strides under which `array`'s elements have `shape` in the same row-major order, if any do.
std::optional<Shape> reshaped_strides(const Array& array, const Shape& shape);

/// An array's stride along dim `dim` of a shape of rank `rank` that the array is broadcast to.
inline std::int64_t broadcast_stride(const Shape& shape, const Shape& strides, std::int64_t dim,
                                     std::int64_t rank) {
  const std::int64_t own = dim - (rank - std::ssize(shape));
  return own < 0 || shape[own] == 1 ? 0 : strides[own];
}

}  // namespace twingrad::detail
