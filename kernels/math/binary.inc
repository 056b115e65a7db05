// Formulas of two operands or more; see formula.h.

// Arithmetic on bool goes through int, so that add is "or" and mul is "and".
struct Add : Formula<"add", kAnyType> {
  static constexpr char kOperator = '+';
  template <class T> TG_DEVICE static T value(T a, T b) {
    return T(Wrapping<T>(a) + Wrapping<T>(b));
  }
};

struct AddScaled : Formula<"add_scaled", kNumbers> {
  template <class T> TG_DEVICE static T value(T a, T b, T alpha) {
    return Add::value(a, product(alpha, b));
  }
};

struct Sub : Formula<"sub", kNumbers> {
  static constexpr char kOperator = '-';
  template <class T> TG_DEVICE static T value(T a, T b) {
    return T(Wrapping<T>(a) - Wrapping<T>(b));
  }
};

struct Mul : Formula<"mul", kAnyType> {
  static constexpr char kOperator = '*';
  template <class T> TG_DEVICE static T value(T a, T b) { return product(a, b); }
};

struct Div : Formula<"div", kInexact> {
  static constexpr char kOperator = '/';
  template <class T> TG_DEVICE static T value(T x, T y) { return x / y; }
};

// The products of the chain rule; see autograd/primitives/chain.h.
struct ChainMul : Formula<"chain_mul", kInexact> {
  static constexpr char kOperator = '*';
  static constexpr unsigned kAbsorbing = 0b01;
  template <class T> TG_DEVICE static T value(T g, T slope) { return chain_mul(g, slope); }
};

struct ChainBoth : Formula<"chain_both", kInexact> {
  static constexpr char kOperator = '*';
  static constexpr unsigned kAbsorbing = 0b11;
  template <class T> TG_DEVICE static T value(T u, T g) { return chain_both(u, g); }
};

struct ChainDiv : Formula<"chain_div", kInexact> {
  template <class T> TG_DEVICE static T value(T g, T y) { return chain_div(g, y); }
};

struct ChainFlat : Formula<"chain_flat", kFloats> {
  template <class T> TG_DEVICE static T value(T product, T slope) {
    const T unless_nan = where(abs(product) >= 0, product, slope);
    return where(abs(slope) <= 0, unless_nan, product);
  }
};

// Where the power is near the ends of the range, g takes it in two halves. Those of a whole
// exponent are whole, since the base may be negative.
struct ChainPow : Formula<"chain_pow", kInexact> {
  template <class T> TG_DEVICE static T value(T g, T a, T b) {
    const T power = pow(a, b);
    const T plain = chain_mul(g, power);
    if constexpr (kIsComplex<T>) {
      return plain;
    } else {
      constexpr double kLeast = 0x1p-120, kMost = 0x1p120;
      if (all_within(abs(power), kLeast, kMost)) return plain;
      const T half = where(floor(b) == b, floor(b / 2), b / 2);
      const T split = chain_mul(chain_mul(g, pow(a, half)), pow(a, b - half));
      const auto is_extreme = logical_or(abs(power) < kLeast, abs(power) > kMost);
      // At infinity, a power that vanishes beats the factors b and log a that rules put into g.
      const auto is_infinite = [](T x) { return 1 / abs(x) <= 0; };
      const auto vanishes = logical_and(logical_and(abs(power) < kLeast, is_infinite(g)),
                                        logical_or(is_infinite(a), is_infinite(b)));
      return where(vanishes, 0, where(logical_and(is_extreme, abs(half) < 0x1p60), split, plain));
    }
  }
};

// (g, x, y) to (dx, dy). Dividing twice, rather than by y², keeps the intermediates in range.
struct DivGrad : MultiOutput<"div_grad", kInexact, 3, 2> {
  template <class Io> TG_DEVICE static void apply(Io& io) {
    const auto y = io.read(2);
    const auto q = chain_div(io.read(0), conj(y));
    if (io.wants(0)) io.write(0, q);
    if (io.wants(1)) io.write(1, chain_mul(-q, conj(io.read(1) / y)));
  }
};

// (g, x, y, u, v) to the gradients for (g, x, y), where u and v are the cotangents of dx and dy.
// With o = x / y and q = g / conj(y):
//   dg = (u - o v) / y,   dx = -q conj(v / y),   dy = q conj((2 o v - u) / y).
struct DivDoubleGrad : MultiOutput<"div_double_grad", kInexact, 5, 3> {
  template <class Io> TG_DEVICE static void apply(Io& io) {
    using T = decltype(io.read(0));
    const T y = io.read(2);
    const bool has_v = io.has(4);
    const bool needs_o = has_v && (io.wants(0) || io.wants(2));
    const bool needs_q = (io.wants(1) && has_v) || io.wants(2);
    const T zero(0);
    const T u = io.has(3) ? io.read(3) : zero;
    const T ov = needs_o ? chain_mul(io.read(4), io.read(1) / y) : zero;
    const T q = needs_q ? chain_div(io.read(0), conj(y)) : zero;
    const bool has_terms = io.has(3) || has_v;
    if (io.wants(0)) io.write(0, has_terms ? chain_div(u - ov, y) : zero);
    if (io.wants(1)) io.write(1, has_v ? chain_both(-q, conj(chain_div(io.read(4), y))) : zero);
    if (io.wants(2)) io.write(2, has_terms ? chain_both(q, conj(chain_div(ov + ov - u, y))) : zero);
  }
};

template <class T> TG_DEVICE auto signs_differ(T a, T b) {
  return logical_or(logical_and(b > 0, a < 0), logical_and(a > 0, b < 0));
}

// Python's %: the result has the divisor's sign.
struct Remainder : Division<"remainder"> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    const T r = fmod(a, b);
    return where(signs_differ(r, b), Add::value(r, b), r);
  }
};

// From the exact remainder, since a / b may round up to a whole number that the true quotient
// lacks.
struct DivFloor : Division<"div_floor"> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    const T r = fmod(a, b);
    const T whole = round(quotient(a - r, b));
    const auto below = signs_differ(r, b);
    return where(isnan(r), quotient(a, b), where(below, Sub::value(whole, T(1)), whole));
  }
};

struct DivTrunc : Division<"div_trunc"> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    const T q = quotient(a, b);
    return where(q < 0, ceil(q), floor(q));
  }
};

struct Pow : Formula<"pow", kNumbers> {
  template <class T> TG_DEVICE static T value(T a, T b) { return pow(a, b); }
};

struct Maximum : Formula<"maximum", kOrdered> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    return where(logical_or(a > b, isnan(a)), a, b);
  }
};

struct Minimum : Formula<"minimum", kOrdered> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    return where(logical_or(a < b, isnan(a)), a, b);
  }
};

struct Atan2 : Formula<"atan2", kFloats> {
  template <class T> TG_DEVICE static T value(T a, T b) { return atan2(a, b); }
};

// Equal infinities have no difference, so equal operands are given a gap of 0.
struct LogAddExp : Formula<"logaddexp", kFloats> {
  template <class T> TG_DEVICE static T value(T a, T b) {
    return where(a > b, a, b) + log1p(exp(-abs(where(a == b, 0, a - b))));
  }
};

struct Complex : Formula<"complex", kFloats> {
  template <class T> TG_DEVICE static std::complex<T> value(T real, T imag) { return {real, imag}; }
};

struct Where : Formula<"where", kAnyType> {
  template <class T> TG_DEVICE static T value(bool condition, T a, T b) {
    return condition ? a : b;
  }
};

struct Equal : Formula<"eq", kAnyType> {
  template <class T> TG_DEVICE static bool value(T a, T b) { return a == b; }
};

struct NotEqual : Formula<"ne", kAnyType> {
  template <class T> TG_DEVICE static bool value(T a, T b) { return a != b; }
};

struct Less : Formula<"lt", kOrdered> {
  template <class T> TG_DEVICE static bool value(T a, T b) { return a < b; }
};

struct LessEqual : Formula<"le", kOrdered> {
  template <class T> TG_DEVICE static bool value(T a, T b) { return a <= b; }
};

using BinaryFormulas = FormulaList<Add, AddScaled, Sub, Mul, Div, ChainMul, ChainBoth, ChainDiv,
                                   ChainFlat, ChainPow, DivGrad, DivDoubleGrad, Remainder, DivFloor,
                                   DivTrunc, Pow, Maximum, Minimum, Atan2, LogAddExp>;

using MixedBinaryFormulas = FormulaList<Complex, Where, Equal, NotEqual, Less, LessEqual>;
