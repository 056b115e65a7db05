// What complex numbers add to the vocabulary of scalar.inc.

template <class T> TG_DEVICE bool isnan(std::complex<T> z) {
  return isnan(z.real()) || isnan(z.imag());
}
template <class T> TG_DEVICE bool isinf(std::complex<T> z) {
  return isinf(z.real()) || isinf(z.imag());
}

template <class T> TG_DEVICE std::complex<T> operator+(int a, std::complex<T> z) {
  return T(a) + z;
}
template <class T> TG_DEVICE std::complex<T> operator-(int a, std::complex<T> z) {
  return T(a) - z;
}
template <class T> TG_DEVICE std::complex<T> operator*(int a, std::complex<T> z) {
  return T(a) * z;
}

template <class T> TG_DEVICE bool is_finite(T x) { return !isnan(x) && !isinf(x); }

/// Small whole powers are products, which are right at zero, where exp(b log a) is not.
template <class T>
TG_DEVICE std::complex<T> complex_pow(std::complex<T> base, std::complex<T> exponent) {
  const T real = exponent.real();
  if (exponent.imag() != 0 || real != std::trunc(real) || std::abs(real) > 64) {
    return base == T(0) && real > 0 ? base : std::pow(base, exponent);
  }
  const std::complex<T> power = power_by_squaring(base, static_cast<int>(real));
  return real < 0 ? reciprocal(power) : power;
}

TG_DEVICE inline std::complex<float> pow(std::complex<float> a, std::complex<float> b) {
  return complex_pow(a, b);
}
TG_DEVICE inline std::complex<double> pow(std::complex<double> a, std::complex<double> b) {
  return complex_pow(a, b);
}
