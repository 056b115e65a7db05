// Formulas of one operand; see formula.h. For a complex op, grad is g times the conjugate
// derivative.
//
// A `grad` applies its slope by `chain_mul` or `chain_div`, so that a cotangent of 0 gives 0 even
// where the slope is infinite or NaN.

// Neither NVRTC nor CUDA 12's standard library has <numbers>.
inline constexpr double kRootTwo = 0x1.6a09e667f3bcdp0;
inline constexpr double kInverseRootPi = 0x1.20dd750429b6dp-1;

struct Neg : Formula<"neg", kNumbers> {
  template <class T> TG_DEVICE static T value(T x) { return T(-Wrapping<T>(x)); }
};

struct Abs : Formula<"abs", kNumbers> {
  template <class T> TG_DEVICE static auto value(T x) -> decltype(abs(x)) { return abs(x); }
};

struct Sign : Formula<"sign", kReals> {
  template <class T> TG_DEVICE static T value(T x) {
    return where(x > 0, 1, where(x < 0, -1, abs(x)));
  }
};

struct Floor : Formula<"floor", kFloats> {
  template <class T> TG_DEVICE static T value(T x) { return floor(x); }
};

struct Ceil : Formula<"ceil", kFloats> {
  template <class T> TG_DEVICE static T value(T x) { return ceil(x); }
};

struct Round : Formula<"round", kFloats> {
  template <class T> TG_DEVICE static T value(T x) { return round(x); }
};

struct Conj : Formula<"conj", kComplexes> {
  template <class T> TG_DEVICE static T value(T z) { return conj(z); }
};

struct Real : Formula<"real", kComplexes> {
  template <class T> TG_DEVICE static auto value(T z) -> decltype(z.real()) { return z.real(); }
};

struct Imag : Formula<"imag", kComplexes> {
  template <class T> TG_DEVICE static auto value(T z) -> decltype(z.imag()) { return z.imag(); }
};

struct Reciprocal : Unary<"reciprocal", kInexact, Keeps::kOutput> {
  static constexpr Cost kCost = Cost::kOrdinary;
  template <class T> TG_DEVICE static T value(T x) { return reciprocal(x); }
  template <class T> TG_DEVICE static T grad(T g, T y) {
    return -chain_mul(chain_mul(g, conj(y)), conj(y));
  }
};

struct Square : Unary<"square", kNumbers, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  static constexpr Cost kCost = Cost::kTrivial;
  template <class T> TG_DEVICE static T value(T x) { return T(Wrapping<T>(x) * Wrapping<T>(x)); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g + g, conj(x)); }
};

struct Sqrt : Unary<"sqrt", kInexact, Keeps::kOutput> {
  static constexpr double kLow = 0;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return sqrt(x); }
  template <class T> TG_DEVICE static T grad(T g, T y) { return chain_div(g, conj(y + y)); }
};

struct Rsqrt : Unary<"rsqrt", kFloats, Keeps::kOutput> {
  static constexpr double kLow = 0;
  template <class T> TG_DEVICE static T value(T x) { return reciprocal(sqrt(x)); }
  template <class T> TG_DEVICE static T grad(T g, T y) {
    return chain_mul(chain_mul(chain_mul(g, y), y), -0.5 * y);
  }
};

struct Exp : Unary<"exp", kInexact, Keeps::kOutput> {
  static constexpr bool kHasGradOp = false;
  template <class T> TG_DEVICE static T value(T x) { return exp(x); }
  template <class T> TG_DEVICE static T grad(T g, T y) { return chain_mul(g, conj(y)); }
};

// The output would do as y + 1, but that cancels for negative x.
struct Expm1 : Unary<"expm1", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  static constexpr bool kSaturates = true;
  template <class T> TG_DEVICE static T value(T x) { return expm1(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, exp(x)); }
};

struct Log : Unary<"log", kInexact, Keeps::kInput> {
  static constexpr double kLow = 0;
  static constexpr bool kHasGradOp = false;
  template <class T> TG_DEVICE static T value(T x) { return log(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_div(g, conj(x)); }
};

// The C library's are exact at the powers of their base.
struct Log2 : Unary<"log2", kFloats, Keeps::kInput> {
  static constexpr double kLow = 0;
  template <class T> TG_DEVICE static T value(T x) {
    return by_lane(x, [](auto lane) { return ::log2(lane); });
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    return chain_div(g, x) * 0x1.71547652b82fep0;
  }
};

struct Log10 : Unary<"log10", kFloats, Keeps::kInput> {
  static constexpr double kLow = 0;
  template <class T> TG_DEVICE static T value(T x) {
    return by_lane(x, [](auto lane) { return ::log10(lane); });
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    return chain_div(g, x) * 0x1.bcb7b1526e50ep-2;
  }
};

struct Log1p : Unary<"log1p", kFloats, Keeps::kInput> {
  static constexpr double kLow = -1;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return log1p(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_div(g, 1 + x); }
};

struct Sin : Unary<"sin", kInexact, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return sin(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, conj(cos(x))); }
};

struct Cos : Unary<"cos", kInexact, Keeps::kInput> {
  template <class T> TG_DEVICE static T value(T x) { return cos(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(-g, conj(sin(x))); }
};

struct Tan : Unary<"tan", kFloats, Keeps::kOutput> {
  static constexpr double kLow = -1, kHigh = 1;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return tan(x); }
  template <class T> TG_DEVICE static T grad(T g, T y) { return chain_mul(g, 1 + y * y); }
};

struct Asin : Unary<"asin", kFloats, Keeps::kInput> {
  static constexpr double kLow = -1, kHigh = 1;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return asin(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    return chain_div(g, sqrt((1 - x) * (1 + x)));
  }
};

struct Acos : Unary<"acos", kFloats, Keeps::kInput> {
  static constexpr double kLow = -1, kHigh = 1;
  template <class T> TG_DEVICE static T value(T x) { return acos(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return -Asin::grad(g, x); }
};

// 1 + x² is (1 + t²) s² with t = 1/x and s = |x| where |x| > 1, so that nothing overflows.
template <class T> struct OnePlusSquare {
  TG_DEVICE explicit OnePlusSquare(T x) : scale(where(abs(x) > 1, abs(x), 1)) {
    const T t = where(abs(x) > 1, reciprocal(scale), x);
    scaled = 1 + t * t;
  }
  T scale;
  T scaled;
};

struct Atan : Unary<"atan", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return atan(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const OnePlusSquare<T> sum(x);
    return chain_div(chain_div(g, sum.scale), sum.scale * sum.scaled);
  }
};

struct Sinh : Unary<"sinh", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return sinh(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, cosh(x)); }
};

struct Cosh : Unary<"cosh", kFloats, Keeps::kInput> {
  template <class T> TG_DEVICE static T value(T x) { return cosh(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, sinh(x)); }
};

struct Tanh : Unary<"tanh", kInexact, Keeps::kOutput> {
  using DoubleGrad = struct TanhDoubleGrad;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return tanh(x); }
  template <class T> TG_DEVICE static T grad(T g, T y) {
    return chain_mul(g, conj((1 - y) * (1 + y)));
  }
};

// The gradient of tanh_grad(g, y) for y, given the cotangent u.
struct TanhDoubleGrad : Formula<"tanh_double_grad", kInexact> {
  template <class T> TG_DEVICE static T value(T u, T g, T y) {
    return chain_mul(chain_both(conj(u), g), conj(-2 * y));
  }
};

struct Asinh : Unary<"asinh", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return asinh(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const OnePlusSquare<T> sum(x);
    return chain_div(chain_div(g, sum.scale), sqrt(sum.scaled));
  }
};

struct Acosh : Unary<"acosh", kFloats, Keeps::kInput> {
  static constexpr double kLow = 1;
  template <class T> TG_DEVICE static T value(T x) { return acosh(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    return chain_div(chain_div(g, sqrt(x - 1)), sqrt(x + 1));
  }
};

struct Atanh : Unary<"atanh", kFloats, Keeps::kInput> {
  static constexpr double kLow = -1, kHigh = 1;
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return atanh(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_div(g, (1 - x) * (1 + x)); }
};

// Beyond this, erf and the activations are constant or x to the last bit, and their powers of x
// overflow.
template <class T> TG_DEVICE T within_tails(T x) {
  constexpr int kTail = 1000;
  return where(x > kTail, kTail, where(x < -kTail, -kTail, x));
}

struct Erf : Unary<"erf", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  template <class T> TG_DEVICE static T value(T x) { return erf(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const T t = within_tails(x);
    return chain_mul(g, 2 * kInverseRootPi * exp(-(t * t)));
  }
};

struct Erfc : Unary<"erfc", kFloats, Keeps::kInput> {
  template <class T> TG_DEVICE static T value(T x) { return erfc(x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return -Erf::grad(g, x); }
};

// sigmoid(x) and sigmoid(-x). A SIMD kernel takes both from one exponential, which tensors must
// not: through abs, their derivatives at 0 would be lost.
template <class T> struct Sigmoids {
  TG_DEVICE explicit Sigmoids(T x) {
    if constexpr (requires { T::kLanes; }) {
      const T small = exp(-abs(x));
      const T large = 1 / (1 + small);
      up = where(x < 0, small * large, large);
      down = where(x < 0, large, small * large);
    } else {
      up = sigmoid(x);
      down = sigmoid(-x);
    }
  }
  T up;
  T down;
};

// y (1 - y) would lose the whole derivative once y rounds to 1.
struct Sigmoid : Activation<"sigmoid", kFloats, Keeps::kInput> {
  static constexpr bool kSaturates = true;
  template <class T> TG_DEVICE static T value(T x) {
    const T small = exp(-abs(x));
    return where(x < 0, small, 1) / (1 + small);
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const Sigmoids<T> s(x);
    return chain_mul(g, s.up * s.down);
  }
};

struct Softplus : Activation<"softplus", kFloats, Keeps::kInput> {
  template <class T> TG_DEVICE static T value(T x) {
    return where(x < 0, 0, x) + log1p(exp(-abs(x)));
  }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, sigmoid(x)); }
};

struct LogSigmoid : Activation<"logsigmoid", kFloats, Keeps::kInput> {
  static constexpr bool kSaturates = true;
  template <class T> TG_DEVICE static T value(T x) { return -Softplus::value(-x); }
  template <class T> TG_DEVICE static T grad(T g, T x) { return chain_mul(g, sigmoid(-x)); }
};

// Each comparison is false for NaN, which so passes through.
struct Relu : Activation<"relu", kReals, Keeps::kOutput> {
  static constexpr bool kKeepsZero = true;
  static constexpr Cost kCost = Cost::kOrdinary;
  template <class T> TG_DEVICE static T value(T x) { return where(x <= 0, 0, x); }
  template <class T> TG_DEVICE static T grad(T g, T y) { return where(y <= 0, 0, g); }
};

struct Relu6 : Activation<"relu6", kReals, Keeps::kOutput> {
  static constexpr bool kKeepsZero = true;
  static constexpr Cost kCost = Cost::kOrdinary;
  template <class T> TG_DEVICE static T value(T x) { return where(x >= 6, 6, Relu::value(x)); }
  template <class T> TG_DEVICE static T grad(T g, T y) {
    return where(y >= 6, 0, Relu::grad(g, y));
  }
};

struct LeakyRelu : Activation<"leaky_relu", kFloats, Keeps::kInput> {
  static constexpr bool kKeepsZero = true;
  static constexpr Cost kCost = Cost::kOrdinary;
  template <class T> TG_DEVICE static T value(T x, T slope) { return where(x > 0, x, x * slope); }
  template <class T> TG_DEVICE static T grad(T g, T x, T slope) {
    return where(x > 0, g, g * slope);
  }
};

struct Elu : Activation<"elu", kFloats, Keeps::kInput> {
  static constexpr bool kSaturates = true;
  template <class T> TG_DEVICE static T value(T x, T alpha) {
    return where(x > 0, x, alpha * expm1(x));
  }
  template <class T> TG_DEVICE static T grad(T g, T x, T alpha) {
    return where(x > 0, g, chain_mul(g, alpha * exp(where(x > 0, 0, x))));
  }
};

template <class T>
concept PackOfFloat32 = std::is_same_v<typename T::Element, float>;

// In a negative tail, a float32 intermediate's rounding would be magnified. A kernel there
// takes `F::wide`, in float64.
template <class F, class T> TG_DEVICE T refined_below(double start, T x, T value) {
  if constexpr (PackOfFloat32<T>) {
    return refined<F>(within_tails(x), x > start, value);
  } else if constexpr (std::is_same_v<T, float>) {
    return x > start ? value : T(F::wide(double(within_tails(x))));
  } else {
    return value;
  }
}

struct Silu : Activation<"silu", kFloats, Keeps::kInput> {
  using DoubleGrad = struct SiluDoubleGrad;
  static constexpr bool kSaturates = true;
  template <class T> TG_DEVICE static T wide(T x) { return x * sigmoid(x); }
  template <class T> TG_DEVICE static T value(T x) {
    return refined_below<Silu>(-80, x, where(x < 0, within_tails(x), x) * sigmoid(x));
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const T t = within_tails(x);
    const Sigmoids<T> s(t);
    return chain_mul(g, s.up * (1 + t * s.down));
  }
};

// The gradient of silu_grad(g, x) for x, given the cotangent u.
struct SiluDoubleGrad : Formula<"silu_double_grad", kFloats> {
  template <class T> TG_DEVICE static T value(T u, T g, T x) {
    const T t = within_tails(x);
    const Sigmoids<T> s(t);
    return chain_mul(chain_both(u, g), s.up * s.down * (2 + t * (s.down - s.up)));
  }
};

// x Φ(x). Through erfc, Φ keeps its digits for negative x.
struct Gelu : Activation<"gelu", kFloats, Keeps::kInput> {
  static constexpr bool kSaturates = true;
  static constexpr double kRootHalf = kRootTwo / 2;

  template <class T> TG_DEVICE static T cdf(T x) { return 0.5 * erfc(-kRootHalf * x); }
  template <class T> TG_DEVICE static T wide(T x) {
    return x * (0.5 * coarse_erfc(-kRootHalf * x));
  }
  template <class T> TG_DEVICE static T value(T x) {
    const T t = where(x < 0, within_tails(x), x);
    if constexpr (PackOfFloat32<T>) {
      return in_double<Gelu>(t);
    } else if constexpr (std::is_same_v<T, float>) {
      return T(value(double(x)));
    } else {
      return t * cdf(x);
    }
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const T t = within_tails(x);
    return chain_mul(g, cdf(t) + t * (kRootHalf * kInverseRootPi * exp(-0.5 * t * t)));
  }
};

// x (1 + tanh(u / 2)) / 2 = x σ(u), with u = √(8/π) (x + 0.044715 x³).
struct GeluTanh : Activation<"gelu_tanh", kFloats, Keeps::kInput> {
  static constexpr bool kSaturates = true;
  static constexpr double kLinear = 2 * kRootTwo * kInverseRootPi;
  static constexpr double kCubic = 0.044715 * kLinear;

  template <class T> TG_DEVICE static T inner(T t) { return t * (kLinear + kCubic * t * t); }
  template <class T> TG_DEVICE static T wide(T x) { return x * sigmoid(inner(x)); }
  template <class T> TG_DEVICE static T value(T x) {
    const T t = within_tails(x);
    return refined_below<GeluTanh>(-0.75, x, where(x < 0, t, x) * sigmoid(inner(t)));
  }
  template <class T> TG_DEVICE static T grad(T g, T x) {
    const T t = within_tails(x);
    const T u = inner(t);
    return chain_mul(g, sigmoid(u) * (1 + t * sigmoid(-u) * (kLinear + 3 * kCubic * t * t)));
  }
};

struct IsNan : Formula<"isnan", kAnyType> {
  template <class T> TG_DEVICE static bool value(T x) { return isnan(x); }
};

struct IsInf : Formula<"isinf", kAnyType> {
  template <class T> TG_DEVICE static bool value(T x) { return isinf(x); }
};

struct IsFinite : Formula<"isfinite", kAnyType> {
  template <class T> TG_DEVICE static bool value(T x) { return !isnan(x) && !isinf(x); }
};

using UnaryFormulas =
    FormulaList<Neg, Abs, Sign, Floor, Ceil, Round, Conj, Real, Imag, Reciprocal, Square, Sqrt,
                Rsqrt, Exp, Expm1, Log, Log2, Log10, Log1p, Sin, Cos, Tan, Asin, Acos, Atan, Sinh,
                Cosh, Tanh, TanhDoubleGrad, Asinh, Acosh, Atanh, Erf, Erfc, Sigmoid, Softplus,
                LogSigmoid, Relu, Relu6, LeakyRelu, Elu, Silu, SiluDoubleGrad, Gelu, GeluTanh>;

// Formulas with operands or results of several types, which a `Pack` cannot hold side by side.
using MixedUnaryFormulas = FormulaList<IsNan, IsInf, IsFinite>;
