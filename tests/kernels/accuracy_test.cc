// float32 functions against the C library's float64 ones, over the whole range.
#include <bit>
#include <cmath>
#include <cstdlib>
#include <numbers>

#include "tests/support/support.h"

namespace twingrad {
namespace {

struct Case {
  const char* name;
  Tensor (*ours)(const Tensor&);
  double (*exact)(double);
};

double exact_softplus(double x) { return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x))); }

const Case kCases[] = {
    {"exp", exp, std::exp},
    {"expm1", expm1, std::expm1},
    {"log", log, std::log},
    {"log1p", log1p, std::log1p},
    {"log2", log2, std::log2},
    {"log10", log10, std::log10},
    {"sqrt", sqrt, std::sqrt},
    {"sin", sin, std::sin},
    {"cos", cos, std::cos},
    {"tan", tan, std::tan},
    {"asin", asin, std::asin},
    {"acos", acos, std::acos},
    {"atan", atan, std::atan},
    {"sinh", sinh, std::sinh},
    {"cosh", cosh, std::cosh},
    {"tanh", tanh, std::tanh},
    {"asinh", asinh, std::asinh},
    {"acosh", acosh, std::acosh},
    {"atanh", atanh, std::atanh},
    {"erf", erf, std::erf},
    {"erfc", erfc, std::erfc},
    {"floor", floor, std::floor},
    {"ceil", ceil, std::ceil},
    {"round", round, std::nearbyint},
    {"rsqrt", rsqrt, [](double x) { return 1 / std::sqrt(x); }},
    {"sigmoid", sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {"logsigmoid", logsigmoid, [](double x) { return -exact_softplus(-x); }},
    {"softplus", [](const Tensor& x) { return softplus(x); }, exact_softplus},
    {"silu", silu, [](double x) { return x == -kInf ? 0 : x / (1 + std::exp(-x)); }},
    {"gelu", [](const Tensor& x) { return gelu(x); },
     [](double x) { return x == -kInf ? 0 : x * std::erfc(-x / std::sqrt(2.0)) / 2; }},
    {"gelu_tanh", [](const Tensor& x) { return gelu(x, {GeluApproximation::kTanh}); },
     [](double x) {
       const double u = std::sqrt(8 / std::acos(-1.0)) * (x + 0.044715 * x * x * x);
       return x == -kInf ? 0 : x / (1 + std::exp(-u));
     }},
};

template <class T>
double ulps(T value, double exact) {
  const auto rounded = static_cast<T>(exact);
  if (value == rounded || (std::isnan(value) && std::isnan(exact))) return 0;
  if (!std::isfinite(value) || !std::isfinite(rounded)) return kInf;
  const T size = std::min(std::abs(rounded), std::nextafter(std::numeric_limits<T>::max(), T(0)));
  return std::abs(value - exact) / (std::nextafter(size, static_cast<T>(kInf)) - size);
}

template <class T>
void expect_within(const Case& c, const std::vector<T>& inputs, double limit) {
  const std::vector<T> outputs = c.ours(tensor(inputs)).template to_vector<T>();
  double worst = 0;
  T worst_input = 0;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    const double error = ulps(outputs[i], c.exact(inputs[i]));
    if (error > worst) std::tie(worst, worst_input) = std::pair(error, inputs[i]);
  }
  EXPECT_LE(worst, limit) << c.name << " at " << worst_input;
}

template <class T>
std::vector<T> special_values() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T x : {T(0), T(0.5), T(1), T(2.5), T(88.7), T(200), T(709.7), T(1e9), Limits::min(),
                    Limits::denorm_min(), Limits::max(), Limits::infinity(), Limits::quiet_NaN()}) {
    values.insert(values.end(), {x, -x});
  }
  // At and beside the roots of sin and cos, where a careless reduction has few right digits.
  for (int k = 1; k < 6000; ++k) {
    for (const double beside : {1.0, 1 + 0x1p-15, -1 + 0x1p-15})
      values.push_back(static_cast<T>(k * std::acos(0.0) * beside));
  }
  return values;
}

// TWINGRAD_TEST_STRIDE=101 makes the sweep a hundred times as dense.
TEST(AccuracyKernel, Float32FunctionsAreWithinFourUlpEverywhere) {
  const char* const setting = std::getenv("TWINGRAD_TEST_STRIDE");
  const std::uint64_t stride = setting != nullptr ? std::stoull(setting) : 10'007;
  std::vector<float> inputs = special_values<float>();
  for (std::uint64_t bits = 0; bits >> 32 == 0; bits += stride) {
    inputs.push_back(std::bit_cast<float>(static_cast<std::uint32_t>(bits)));
  }
  for (const Case& c : kCases) expect_within(c, inputs, 4);
}

// The reference has an error of its own here, so the last three, which compound it, are left out.
TEST(AccuracyKernel, Float64FunctionsAreWithinFiveUlpOfTheCLibrary) {
  std::vector<double> inputs = special_values<double>();
  for (const double x : uniform({40'000}, kFloat64, -1, 1).to_vector<double>()) {
    inputs.insert(inputs.end(), {x, 10 * x, 700 * x, std::copysign(std::pow(1e300, x), x)});
  }
  std::erase_if(inputs, [](double x) { return x < -700 && x > -750; });
  for (std::size_t i = 0; i + 3 < std::size(kCases); ++i) expect_within(kCases[i], inputs, 5);
}

TEST(AccuracyKernel, Float64ExpIsRightThroughTheSubnormalsAndUpToOverflow) {
  std::vector<double> inputs = linspace(-750, -700, 2001, {kFloat64}).to_vector<double>();
  for (const double x : linspace(700, 712, 2001, {kFloat64}).to_vector<double>())
    inputs.push_back(x);
  expect_within(kCases[0], inputs, 2);
}

template <class T>
void expect_pow_and_atan2_within(double limit) {
  std::vector<T> a;
  std::vector<T> b;
  std::vector<T> edges = special_values<T>();
  edges.resize(26);
  edges.insert(edges.end(), {2, 3, -3, 7, T(1e-20)});
  for (const T x : edges) {
    a.insert(a.end(), edges.size(), x);
    b.insert(b.end(), edges.begin(), edges.end());
  }
  // Powers that span the whole range, from bases near 1 and far from it.
  const double reach = std::log(std::numeric_limits<T>::max());
  const Values u = uniform({40'000}).to_vector<double>();
  for (std::size_t i = 0; i < u.size(); i += 2) {
    for (const double logarithm : {u[i] / 100, u[i], u[i] * reach}) {
      a.push_back(static_cast<T>(std::exp(logarithm)));
      b.push_back(static_cast<T>(u[i + 1] * reach / logarithm));
    }
  }
  const std::vector<T> powers = pow(tensor(a), tensor(b)).template to_vector<T>();
  const std::vector<T> angles = atan2(tensor(a), tensor(b)).template to_vector<T>();
  for (std::size_t i = 0; i < a.size(); ++i) {
    ASSERT_LE(ulps(powers[i], std::pow(double{a[i]}, double{b[i]})), limit) << a[i] << " " << b[i];
    ASSERT_LE(ulps(angles[i], std::atan2(double{a[i]}, double{b[i]})), limit)
        << a[i] << " " << b[i];
  }
}

TEST(AccuracyKernel, PowAndAtan2AreWithinFourUlp) {
  expect_pow_and_atan2_within<float>(4);
  expect_pow_and_atan2_within<double>(4);
}

TEST(AccuracyKernel, SpecialFunctionsHaveTheirKnownValues) {
  const double pi = std::acos(-1.0);
  const Tensor x = tensor({0.5, 1.0, -0.5});
  EXPECT_TRUE(has_values(lgamma(x), {std::log(pi) / 2, 0, std::log(4 * pi) / 2}, 1e-15));
  const double at_half = -std::numbers::egamma - std::log(4.0);
  EXPECT_TRUE(has_values(digamma(x), {at_half, -std::numbers::egamma, at_half + 2}, 1e-13));
  EXPECT_TRUE(has_values(polygamma(1, x), {pi * pi / 2, pi * pi / 6, pi * pi / 2 + 4}, 1e-14));
  const Tensor y = tensor({1e-300, -0.3, 2.0});
  EXPECT_TRUE(is_close(erfinv(erf(y)), y, 1e-14));
  EXPECT_TRUE(has_values(polygamma(2, tensor({1e110, kInf})), {-1e-220, 0}, 1e-14));
  // From mpmath.
  EXPECT_TRUE(has_values(polygamma(6, tensor(-100.5)), {-1.1302603907401377e-10}, 1e-14));
  EXPECT_TRUE(has_values(polygamma(160, tensor(200.0)), {-2.9297336226849312e-86}, 1e-13));
  EXPECT_TRUE(has_values(log_ndtr(tensor({-40.0, 10.0})),
                         {-804.6084420137538, -7.619853024160526e-24}, 1e-13));
}

TEST(AccuracyKernel, WholeResultsAreExact) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor zero = zeros({1}, {dtype});
    const Tensor quarter_turn = zero + std::acos(0.0);
    EXPECT_TRUE(
        has_values(cat({cos(zero), sin(quarter_turn), -cos(2 * quarter_turn), exp(zero), cosh(zero),
                        2 * sigmoid(zero), tanh(zero + 30), 1 + log(zero + 1), 1 + acos(zero + 1)}),
                   Values(9, 1)));
  }
}

TEST(AccuracyKernel, OddFunctionsKeepTheSignOfZero) {
  using Unary = Tensor (*)(const Tensor&);
  for (const Unary f : std::initializer_list<Unary>{sin, tan, tanh, sinh, asin, atan, asinh, atanh,
                                                    erf, expm1, log1p}) {
    EXPECT_TRUE(has_values(1 / f(tensor({0.0F, -0.0F})), {kInf, -kInf}));
  }
}

}  // namespace
}  // namespace twingrad
