// The formulas' vocabulary on plain numbers: bool, integers, floats and complex numbers.
#pragma once

#include <cmath>
#include <complex>
#include <concepts>
#include <type_traits>

#include "twingrad/core/dtype_traits.h"

namespace twingrad::detail::scalar {

/// One branch may be a literal, which takes the other's type.
template <class A, class B> auto where(bool condition, A a, B b) {
  using T = std::conditional_t<std::is_same_v<A, int>, B, A>;
  return condition ? T(a) : T(b);
}

inline bool logical_and(bool a, bool b) { return a && b; }
inline bool logical_or(bool a, bool b) { return a || b; }

template <class T> T product(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a && b;
  } else {
    return a * b;
  }
}

/// Unlike `std::conj`, this keeps a real number real.
template <class T>
requires std::is_arithmetic_v<T> T conj(T x) { return x; }

template <class T> T reciprocal(T x) { return T(1) / x; }

template <std::integral T> T abs(T x) { return x < 0 ? -x : x; }

template <class T> bool isnan(T x) {
  if constexpr (kIsComplex<T>) {
    return std::isnan(x.real()) || std::isnan(x.imag());
  } else {
    return std::is_floating_point_v<T> && std::isnan(x);
  }
}

template <class T> bool isinf(T x) {
  if constexpr (kIsComplex<T>) {
    return std::isinf(x.real()) || std::isinf(x.imag());
  } else {
    return std::is_floating_point_v<T> && std::isinf(x);
  }
}

template <std::integral T> T quotient(T a, T b) {
  if (b == 0) fail(ErrorCode::kInvalidArgument, "integer division by zero");
  return b == -1 ? -a : a / b;  // The lowest integer over -1 traps.
}

template <std::integral T> T fmod(T a, T b) { return a - quotient(a, b) * b; }

template <std::integral T> T floor(T x) { return x; }
template <std::integral T> T ceil(T x) { return x; }
template <std::integral T> T round(T x) { return x; }

template <class T, std::integral Count> T power_by_squaring(T base, Count exponent) {
  T result(1);
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result *= base;
    if (exponent / 2 != 0) base *= base;
  }
  return result;
}

/// A negative power rounds toward zero.
template <std::integral T> T pow(T base, T exponent) {
  return exponent < 0 && base != 1 && base != -1 ? 0 : power_by_squaring(base, exponent);
}

/// Small whole powers are products, which are right at zero, where exp(b log a) is not.
template <class T> std::complex<T> complex_pow(std::complex<T> base, std::complex<T> exponent) {
  const T real = exponent.real();
  if (exponent.imag() != 0 || real != std::trunc(real) || std::abs(real) > 64) {
    return base == T(0) && real > 0 ? base : std::pow(base, exponent);
  }
  const std::complex<T> power = power_by_squaring(base, static_cast<int>(real));
  return real < 0 ? reciprocal(power) : power;
}

inline std::complex<float> pow(std::complex<float> a, std::complex<float> b) {
  return complex_pow(a, b);
}
inline std::complex<double> pow(std::complex<double> a, std::complex<double> b) {
  return complex_pow(a, b);
}

}  // namespace twingrad::detail::scalar
