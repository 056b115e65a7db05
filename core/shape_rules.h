// Arithmetic and checks on shapes and dims.
#pragma once

#include <cstdint>

#include "twingrad/core/shape.h"

namespace twingrad::detail {

inline std::int64_t rank(const Shape& shape) { return static_cast<std::int64_t>(shape.size()); }

/// At 16 bytes each, they still fit in an int64.
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 58;

/// Refuses a negative size, and too many dims. A sparse tensor's shape needs no more.
void require_valid_shape(const Shape& shape);
/// The number of elements. Also refuses a shape whose bytes or strides might not fit in 64 bits,
/// even if it is empty.
std::int64_t checked_numel(const Shape& shape);

/// The product of `shape[first]` to `shape[last - 1]`, for a shape that has been checked.
std::int64_t extent(const Shape& shape, std::int64_t first, std::int64_t last);

Shape contiguous_strides(const Shape& shape);
Shape broadcast_shapes(const Shape& a, const Shape& b);
bool broadcasts_to(const Shape& from, const Shape& to);
/// Refuses the operands of a matrix product that do not fit each other.
void require_inner_sizes(const Shape& a, const Shape& b);

/// Counts a negative dim from the end. A 0-d tensor accepts 0 and -1.
std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank);
/// Wrapped, sorted and free of repeats. An empty list means all dims; a 0-d tensor has none.
Dims wrap_dims(const Dims& dims, std::int64_t rank);

/// 0 to count - 1.
Dims first_dims(std::int64_t count);
/// The sizes of `shape` at `dims`, in their order.
Shape sizes_at(const Shape& shape, const Dims& dims);
bool contains(const Dims& dims, std::int64_t dim);
/// The order that undoes a permutation.
Dims inverse_of(const Dims& order);

/// `shape` with 1 at each of the wrapped `dims` or, without `keepdim`, with those dims left out.
Shape reduced_shape(const Shape& shape, const Dims& dims, bool keepdim);

/// The position of the `flat`-th element in row-major order.
Shape unravel(std::int64_t flat, const Shape& shape);

/// A contiguous array seen as [outer, length, inner] around one dim. A 0-d array is [1, 1, 1].
struct Axis {
  Axis(const Shape& shape, std::int64_t dim);
  Axis(std::int64_t before, std::int64_t along, std::int64_t after)
      : outer(before), length(along), inner(after) {}
  /// Along the last dim, if there is one.
  static Axis last(const Shape& shape) { return {shape, shape.empty() ? 0 : rank(shape) - 1}; }

  std::int64_t outer;
  std::int64_t length;
  std::int64_t inner;
};

constexpr std::int64_t ceil_div(std::int64_t a, std::int64_t b) {
  return a / b + (a % b != 0 ? 1 : 0);
}

}  // namespace twingrad::detail
