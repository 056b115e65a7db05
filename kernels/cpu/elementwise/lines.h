// Sums and products on *lines*. A line is a stretch of columns, in each row of a tile. An
// expression runs on a few SIMD registers at a time, so that what it computes on the way never
// reaches memory. Each op but `kMulAdd` rounds as its own kernel would.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "twingrad/core/dtype.h"

namespace twingrad::detail::cpu {

/// Counts are in elements.
struct Line {
  /// Its position among the `bases` of a call, or negative if there is no line.
  std::int32_t base = -1;
  /// 1, or 0 if one element stands for the whole line.
  std::int32_t step = 1;
  std::int64_t offset = 0;
  std::int64_t row_stride = 0;
  /// Whether `base` holds the address of each row, as it does for a gather that copies nothing.
  bool is_listed = false;
  /// How far it moves for each of a call's `repeats`.
  std::int64_t per_repeat = 0;

  friend bool operator==(const Line&, const Line&) = default;
};

/// One change to a running value v, which starts as 0.
struct LineOp {
  enum Kind : std::uint8_t {
    kLoad,        ///< x
    kAdd,         ///< v + x
    kSub,         ///< v - x
    kSubFrom,     ///< x - v
    kMul,         ///< v x
    kProduct,     ///< y x
    kAddProduct,  ///< v + y x
    kMulAdd,      ///< v + y x with one rounding, for each of the `terms`.
    kAddZero,     ///< v + 0
  };

  Kind kind = kLoad;
  /// As a formula's `kAbsorbing`, for the two factors in the order above.
  std::uint8_t absorbing = 0;
  Line x{};
  /// Its step is 1.
  Line y{};
  /// And how far the lines move from one to the next.
  std::int32_t terms = 1;
  std::int64_t x_per_term = 0;
  std::int64_t y_per_term = 0;
};

/// The `absorbing` of a product whose factors change places.
constexpr std::uint8_t swapped_factors(unsigned absorbing) {
  return absorbing >> 1 | (absorbing & 1) << 1;
}

/// a b, of which one at least has a step of 1.
constexpr LineOp product_of(const Line& a, const Line& b, std::uint8_t absorbing) {
  return a.step == 0 ? LineOp{LineOp::kProduct, swapped_factors(absorbing), a, b}
                     : LineOp{LineOp::kProduct, absorbing, b, a};
}

/// For the `operator_symbol` of a block kernel.
constexpr bool has_line_op(char symbol, DType dtype) {
  return (symbol == '+' || symbol == '-' || symbol == '*') &&
         (dtype == kFloat32 || dtype == kFloat64);
}

/// A shorter line leaves most of a SIMD pack empty.
inline constexpr std::int64_t kShortestLineBytes = 32;
inline constexpr std::size_t kMostLineOps = 96;

struct LineCall {
  std::span<const LineOp> ops;
  std::byte* const* bases;
  std::int64_t rows;
  std::int64_t length;
  /// It may be a line that the ops read.
  Line out;
  std::int64_t repeats = 1;
  /// Whether each row gets one element, the sum along its line.
  bool sums = false;
  bool checks = false;
};

/// With `checks`, it returns false if a result is not finite, or nearly so.
using LineKernel = bool (*)(const LineCall& call);

/// For float32 or float64, and lines of this length.
LineKernel line_kernel(DType dtype, std::int64_t length);

}  // namespace twingrad::detail::cpu
