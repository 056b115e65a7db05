#pragma once

#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <string>
#include <vector>

#include "twingrad/core/containers/small_vector.h"

namespace twingrad {

inline constexpr std::int64_t kMaxRank = 32;

/// A short list of sizes or strides: `{2, 3}`, or a `std::vector<int64_t>`.
class Shape : public detail::SmallVector<std::int64_t, 4> {
 public:
  Shape() {}  // NOLINT(modernize-use-equals-default): as in SmallVector.
  Shape(std::initializer_list<std::int64_t> sizes) : SmallVector(sizes) {}
  Shape(const std::vector<std::int64_t>& sizes) { append(sizes.begin(), sizes.end()); }

  operator std::vector<std::int64_t>() const { return {begin(), end()}; }

  friend bool operator==(const Shape& a, const Shape& b) {
    if (a.size() != b.size()) return false;
    for (std::size_t d = 0; d < a.size(); ++d) {
      if (a[d] != b[d]) return false;
    }
    return true;
  }
};

/// One dim or a list of them: `1`, `-1` or `{0, 2}`. To a reduction, `{}` means every dim.
class Dims : public Shape {
 public:
  using Shape::Shape;
  Dims() = default;
  Dims(const Shape& dims) : Shape(dims) {}
  template <std::signed_integral T>
  Dims(T dim) : Shape({dim}) {}
};

/// "[2, 3]".
std::string to_string(const Shape& shape);
std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace twingrad
