// float32 functions against the C library's float64 ones, over the whole range.
#include <bit>
#include <cmath>
#include <cstdlib>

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
  for (const Unary f :
       std::initializer_list<Unary>{sin, tan, tanh, sinh, asin, atan, expm1, log1p}) {
    EXPECT_TRUE(has_values(1 / f(tensor({0.0F, -0.0F})), {kInf, -kInf}));
  }
}

}  // namespace
}  // namespace twingrad
