#pragma once

#include <complex>
#include <concepts>
#include <cstdint>

#include "twingrad/core/dtype.h"

namespace twingrad {

/// A C++ number of any kind, held as bool, int64, float64 or complex128.
class Scalar {
 public:
  template <std::integral T>
  Scalar(T value)
      : dtype_(std::same_as<T, bool> ? kBool : kInt64),
        integer_(static_cast<std::int64_t>(value)),
        value_(static_cast<double>(value)) {
    if (std::is_unsigned_v<T> && integer_ < 0) *this = Scalar(real());  // Beyond int64.
  }
  template <std::floating_point T>
  Scalar(T value) : dtype_(kFloat64), value_(static_cast<double>(value)) {}
  template <std::floating_point T>
  Scalar(std::complex<T> value) : dtype_(kComplex128), value_(value) {}

  DType dtype() const { return dtype_; }
  /// The exact value of a bool or an integer, and 0 for the other kinds.
  std::int64_t integer() const { return integer_; }
  double real() const { return value_.real(); }
  std::complex<double> complex() const { return value_; }

  Scalar operator-() const {
    if (is_complex(dtype_)) return -value_;
    if (is_floating(dtype_)) return -real();
    return static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(integer_));
  }

 private:
  DType dtype_;
  std::int64_t integer_ = 0;
  std::complex<double> value_;
};

}  // namespace twingrad
