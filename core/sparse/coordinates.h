// Lists of coordinates. They are compared dim by dim, never as one flat offset, which might not fit
// in 64 bits.
#pragma once

#include <compare>
#include <cstdint>

#include "twingrad/core/array.h"

namespace twingrad::detail {

/// Uninitialized, on the CPU.
inline Array index_array(const Shape& shape) { return Array::empty(shape, kInt64); }
inline std::int64_t* indices_in(const Array& array) { return array.data<std::int64_t>(); }

/// Some dims of a contiguous int64 array of [dims, count], which must outlive this. The coordinates
/// lie within `shape`.
class Coordinates {
 public:
  Coordinates(const Array& all, const Shape& shape, const Dims& dims);
  Coordinates(const Array& all, const Shape& shape);

  std::int64_t count() const { return count_; }
  const Shape& shape() const { return shape_; }
  const std::int64_t* along(std::size_t dim) const { return lines_[dim]; }

  /// Entry `i` of these against entry `j` of `other`, in row-major order.
  std::strong_ordering compare(std::int64_t i, const Coordinates& other, std::int64_t j) const {
    for (std::size_t d = 0; d < lines_.size(); ++d) {
      if (lines_[d][i] != other.lines_[d][j]) return lines_[d][i] <=> other.lines_[d][j];
    }
    return std::strong_ordering::equal;
  }

  /// The entries, sorted stably. Undefined if they are in that order already.
  Array sorted_order() const;
  /// [dims, length]: the coordinates of the first `length` entries of a list.
  Array of_entries(const std::int64_t* entries, std::int64_t length) const;

 private:
  SmallVector<const std::int64_t*, 4> lines_;
  Shape shape_;
  std::int64_t count_;
};

/// The entries that have equal coordinates, laid out as `Groups` describes. Groups are in row-major
/// order and none is empty, so their number does not grow with the shape.
struct Grouping {
  explicit Grouping(const Coordinates& coordinates);

  std::int64_t count() const { return bounds.shape()[0]; }
  std::int64_t begin(std::int64_t group) const { return indices_in(bounds)[2 * group]; }
  std::int64_t end(std::int64_t group) const { return indices_in(bounds)[2 * group + 1]; }
  std::int64_t entry(std::int64_t position) const {
    return order.defined() ? indices_in(order)[position] : position;
  }

  Array order;
  Array keys;
  Array bounds;
};

}  // namespace twingrad::detail
