// The formulas' vocabulary on bool and integers, and the part of it that all plain numbers share.
// The enclosing namespace supplies `divided_by_zero()`.

/// One branch may be a literal, which takes the other's type.
template <class A, class B> TG_DEVICE auto where(bool condition, A a, B b) {
  using T = std::conditional_t<std::is_same_v<A, int>, B, A>;
  return condition ? T(a) : T(b);
}

TG_DEVICE inline bool logical_and(bool a, bool b) { return a && b; }
TG_DEVICE inline bool logical_or(bool a, bool b) { return a || b; }

template <class T> TG_DEVICE T product(T a, T b) {
  if constexpr (std::is_same_v<T, bool>) {
    return a && b;
  } else {
    return T(Wrapping<T>(a) * Wrapping<T>(b));
  }
}

/// The products of the chain rule; see autograd/primitives/chain.h.
template <class T, class Slope> TG_DEVICE T chain_mul(T g, Slope slope) {
  return g == T(0) ? g : T(g * slope);
}
template <class T, class Divisor> TG_DEVICE T chain_div(T g, Divisor y) {
  return g == T(0) ? g : T(g / y);
}
template <class T> TG_DEVICE T chain_both(T u, T g) { return g == T(0) ? g : chain_mul(u, g); }

/// Whether every lane holds such a number, so that a formula may skip its rare cases.
template <class T> TG_DEVICE bool all_within(T x, double low, double high) {
  return x >= low && x <= high;
}

/// Unlike `std::conj`, this keeps a real number real.
template <class T>
requires std::is_arithmetic_v<T> TG_DEVICE T conj(T x) { return x; }

template <class T> TG_DEVICE T reciprocal(T x) { return T(1) / x; }

template <std::integral T> TG_DEVICE T abs(T x) { return x < 0 ? T(-Wrapping<T>(x)) : x; }

template <class T> TG_DEVICE bool isnan(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isnan(x);
  } else {
    return false;
  }
}
template <class T> TG_DEVICE bool isinf(T x) {
  if constexpr (std::is_floating_point_v<T>) {
    return std::isinf(x);
  } else {
    return false;
  }
}

template <std::integral T> TG_DEVICE T quotient(T a, T b) {
  if (b == 0) return divided_by_zero();
  return b == -1 ? T(-Wrapping<T>(a)) : a / b;  // The lowest integer over -1 traps.
}

template <std::integral T> TG_DEVICE T fmod(T a, T b) { return a - product(quotient(a, b), b); }

template <std::integral T> TG_DEVICE T floor(T x) { return x; }
template <std::integral T> TG_DEVICE T ceil(T x) { return x; }
template <std::integral T> TG_DEVICE T round(T x) { return x; }

template <class T, std::integral Count> TG_DEVICE T power_by_squaring(T base, Count exponent) {
  T result(1);
  for (; exponent != 0; exponent /= 2) {
    if (exponent % 2 != 0) result = product(result, base);
    if (exponent / 2 != 0) base = product(base, base);
  }
  return result;
}

/// A negative power rounds toward zero.
template <std::integral T> TG_DEVICE T pow(T base, T exponent) {
  return exponent < 0 && base != 1 && base != -1 ? 0 : power_by_squaring(base, exponent);
}
