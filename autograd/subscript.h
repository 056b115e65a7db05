// What may stand in the brackets of `x[...]`.
#pragma once

#include <concepts>
#include <cstdint>
#include <optional>
#include <utility>
#include <variant>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// Python's `start:stop:step`, with `{}` for a bound that is left out. The step may be negative.
struct Slice {
  constexpr Slice(std::optional<std::int64_t> from, std::optional<std::int64_t> to,
                  std::int64_t by = 1)
      : start(from), stop(to), step(by) {}

  std::optional<std::int64_t> start;
  std::optional<std::int64_t> stop;
  std::int64_t step;
};

/// Python's `:`.
inline constexpr Slice kAll{std::nullopt, std::nullopt};
/// `None`, which adds a dim of size 1.
inline constexpr struct NewAxis {
} kNewAxis;
/// `...`, which stands for all the dims that the other subscripts leave.
inline constexpr struct Ellipsis {
} kEllipsis;

/// An integer, a slice, `kNewAxis`, `kEllipsis`, or a tensor of integers or of bool.
class Subscript {
 public:
  template <std::integral T>
  requires(!std::same_as<T, bool>) Subscript(T position)
      : value_(static_cast<std::int64_t>(position)) {}
  Subscript(const Slice& slice) : value_(slice) {}
  Subscript(NewAxis axis) : value_(axis) {}
  Subscript(Ellipsis rest) : value_(rest) {}
  Subscript(Tensor index) : value_(std::move(index)) {}

  /// Null unless this holds a T.
  template <class T>
  const T* get() const {
    return std::get_if<T>(&value_);
  }

 private:
  std::variant<std::int64_t, Slice, NewAxis, Ellipsis, Tensor> value_;
};

}  // namespace twingrad
