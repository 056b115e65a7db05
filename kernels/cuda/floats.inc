// What float and double add to the vocabulary of kernels/math/scalar.inc, and the half types. NVRTC
// gets this as text, so it uses no header.

using ::acos, ::acosh, ::asin, ::asinh, ::atan, ::atan2, ::atanh, ::ceil, ::cos, ::cosh, ::erf,
    ::erfc, ::exp, ::expm1, ::floor, ::fmod, ::log, ::log1p, ::pow, ::sin, ::sinh, ::sqrt, ::tan,
    ::tanh;

template <class T, class F>
TG_DEVICE T by_lane(T x, F f) {
  return f(x);
}

template <std::floating_point T>
TG_DEVICE T abs(T x) {
  return ::fabs(x);
}
template <std::floating_point T>
TG_DEVICE T round(T x) {
  return ::rint(x);
}
template <std::floating_point T>
TG_DEVICE T quotient(T a, T b) {
  return a / b;
}

template <class T>
TG_DEVICE T sigmoid(T x) {
  const T small = exp(-abs(x));
  return (x < 0 ? small : 1) / (1 + small);
}

template <class To, class From>
TG_DEVICE To from_bits(From bits) {
  To value;
  ::memcpy(&value, &bits, sizeof(To));
  return value;
}

TG_DEVICE inline float half_to_float(BFloat16 x) {
  return from_bits<float>(unsigned{x.bits} << 16);
}

TG_DEVICE inline float half_to_float(Float16 x) {
  const unsigned size = x.bits & 0x7FFFU;
  const unsigned rebias = size >= 0x7C00 ? 224 : 112;
  const float value =
      size < 0x400 ? float(size) * 0x1p-24F : from_bits<float>((size << 13) + (rebias << 23));
  return size == x.bits ? value : -value;
}

/// To nearest, and from halfway to even.
TG_DEVICE inline unsigned without_low_bits(unsigned bits, int count) {
  return (bits + (1U << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

template <class Half>
TG_DEVICE Half float_to_half(float x) {
  const auto bits = from_bits<unsigned>(x);
  const unsigned size = bits & 0x7FFFFFFF;
  unsigned rounded = 0;
  if constexpr (std::is_same_v<Half, BFloat16>) {
    rounded = isnan(x) ? 0x7FC0 : without_low_bits(size, 16);
  } else if (abs(x) < 0x1p-14F) {
    rounded = unsigned(round(abs(x) * 0x1p24F));
  } else {
    rounded = isnan(x)          ? 0x7E00
              : abs(x) >= 65520 ? 0x7C00
                                : without_low_bits(size - (112U << 23), 13);
  }
  return {static_cast<unsigned short>((bits >> 16 & 0x8000) | rounded)};
}
