// A number as fraction × 2^exponent, for running products that leave the range of their type and
// come back. It rounds as W does. An integer is left as it is.
#pragma once

#include <math.h>

#include <cstdint>
#include <type_traits>

#include "twingrad/core/device_code.h"
#include "twingrad/core/dtype_traits.h"

namespace twingrad::detail {

/// W is double, a complex number of doubles or an integer.
template <class W> class Scaled {
 public:
  Scaled() = default;
  TG_DEVICE explicit Scaled(W x, std::int64_t exponent = 0) : fraction_(x), exponent_(exponent) {
    if constexpr (!std::is_integral_v<W>) {
      // Two fractions within these bounds have a normal product.
      const double size = size_of(x);
      if ((size > 0x1p-400 && size < 0x1p400) || size == 0 || size - size != 0) return;
      const int own = ::ilogb(size);
      fraction_ = shifted(x, -own);
      exponent_ += own;
    }
  }

  TG_DEVICE explicit operator W() const { return shifted(fraction_, exponent_); }
  TG_DEVICE W fraction() const { return fraction_; }
  TG_DEVICE std::int64_t exponent() const { return exponent_; }
  /// The base-2 logarithm of its size, to within 1.
  TG_DEVICE double logb() const {
    return ::logb(size_of(fraction_)) + static_cast<double>(exponent_);
  }

  TG_DEVICE Scaled operator*(const Scaled& b) const {
    return Scaled(fraction_ * b.fraction_, exponent_ + b.exponent_);
  }

  TG_DEVICE Scaled operator+(const Scaled& b) const {
    const bool leads = b.is_zero() || (!is_zero() && exponent_ > b.exponent_);
    const std::int64_t top = leads ? exponent_ : b.exponent_;
    return Scaled(shifted(fraction_, exponent_ - top) + shifted(b.fraction_, b.exponent_ - top),
                  top);
  }

  /// The product in which a zero on either side absorbs an infinity or a NaN.
  TG_DEVICE friend Scaled chain_both(const Scaled& a, const Scaled& b) {
    return a.is_zero() || b.is_zero() ? Scaled(W(0)) : a * b;
  }

 private:
  TG_DEVICE bool is_zero() const { return fraction_ == W(0); }

  TG_DEVICE static double size_of(W x) {
    if constexpr (kIsComplex<W>) {
      return ::fmax(::fabs(x.real()), ::fabs(x.imag()));
    } else {
      return ::fabs(static_cast<double>(x));
    }
  }

  TG_DEVICE static W shifted(W x, std::int64_t exponent) {
    if (exponent == 0) return x;
    constexpr std::int64_t kBeyond = 1 << 12;
    [[maybe_unused]] const int power = static_cast<int>(exponent > kBeyond    ? kBeyond
                                                        : exponent < -kBeyond ? -kBeyond
                                                                              : exponent);
    if constexpr (kIsComplex<W>) {
      return {::ldexp(x.real(), power), ::ldexp(x.imag(), power)};
    } else if constexpr (std::is_integral_v<W>) {
      return x;
    } else {
      return ::ldexp(x, power);
    }
  }

  W fraction_;
  std::int64_t exponent_;
};

}  // namespace twingrad::detail
