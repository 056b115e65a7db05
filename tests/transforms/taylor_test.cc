#include <cmath>

#include "tests/support/support.h"
#include "twingrad/autograd/observe/observer.h"

namespace twingrad {
namespace {

class OpCounter final : public detail::Observer {
 public:
  int all = 0;
  std::int64_t product_rows = 0;

 private:
  void observe(const detail::Call& call) override {
    ++all;
    if (call.op.primitive.fusing.kind == detail::Fusing::kProduct)
      product_rows += call.outputs[0].size(0);
  }
};

MLP wide_network(const std::vector<std::int64_t>& widths) {
  MLP net(widths, {.activation = tanh});
  net.to(kFloat64);
  return net;
}

TEST(Taylor, GivesTheDerivativesOfKnownSeries) {
  const auto at_zero = [](const Function& f, int order) {
    return stack(taylor(f, tensor(0.0), tensor(1.0), order));
  };
  EXPECT_TRUE(has_values(at_zero(tanh, 9), {0, 1, 0, -2, 0, 16, 0, -272, 0, 7936}));
  EXPECT_TRUE(has_values(at_zero(log1p, 6), {0, 1, -1, 2, -6, 24, -120}));
  // The Bell numbers, and the Euler numbers.
  EXPECT_TRUE(has_values(at_zero([](const Tensor& x) { return exp(expm1(x)); }, 8),
                         {1, 1, 2, 5, 15, 52, 203, 877, 4140}, 1e-14));
  EXPECT_TRUE(has_values(at_zero([](const Tensor& x) { return 1 / cos(x); }, 8),
                         {1, 0, 1, 0, 5, 0, 61, 0, 1385}, 1e-14));
  EXPECT_TRUE(
      has_values(at_zero([](const Tensor& x) { return pow(x, 5); }, 6), {0, 0, 0, 0, 0, 120, 0}));
  EXPECT_TRUE(has_values(at_zero(exp, 0), {1}));
}

TEST(Taylor, TakesOpsInProportionToAPowerOfTheOrder) {
  const std::vector<Function> functions = {
      tanh, [](const Tensor& x) { return gelu(x) + silu(x); },
      [](const Tensor& x) { return sin(x) / (2 + x) + pow(2 + x, 2.5); },
      [](const Tensor& x) { return layer_norm(softmax(x, 0), {4}); }};
  const Tensor x = uniform({4});
  for (const Function& f : functions) {
    const auto ops = [&](int order) {
      const OpCounter counter;
      taylor([&](const Tensor& at) { return f({sin(at)})[0]; }, x, x, order);
      return counter.all;
    };
    EXPECT_LT(ops(16), 20 * ops(8));
  }
}

TEST(Taylor, RunsEachProductOnceForEachOrder) {
  const MLP net = wide_network({3, 8, 8, 1});
  const Tensor x = uniform({1, 3});
  const OpCounter counter;
  taylor(net, x, x, 6);
  EXPECT_EQ(counter.product_rows, 2 + 7 + 7);
}

TEST(Taylor, IsDifferentiableForThePointTheDirectionAndWeights) {
  const auto third = [](const Tensor& x, const Tensor& v, const Tensor& w) {
    return taylor([&](const Tensor& at) { return softmax(matmul(w, tanh(at)), 0) / (2 + at); }, x,
                  v, 3)[3];
  };
  const CheckReport report = gradcheck(third, {uniform({2}), uniform({2}), uniform({2, 2})});
  EXPECT_TRUE(report.ok()) << report;
}

TEST(Taylor, KeepsMaskedElementsAndTheCurvatureOfASquaredNorm) {
  const auto masked = [](const Tensor& x) { return where(x > 0, sqrt(x), 0); };
  const Tensor x = tensor({-1.0, 0.0, 1.0});
  EXPECT_TRUE(has_values(taylor(masked, x, ones_like(x), 3)[3], {0, 0, 0.375}));
  const auto restraint = [](const Tensor& at) { return square(norm(at)); };
  EXPECT_TRUE(has_values(laplacian(restraint, zeros({3})).laplacian, {6}));
  const auto at_point = [&](const Tensor& at) { return laplacian(restraint, at).laplacian; };
  EXPECT_TRUE(has_values(vmap(at_point, stack({x, 0 * x})), {6, 6}, 1e-14));
}

TEST(Taylor, RefusesBadArguments) {
  const Tensor x = ones({2});
  EXPECT_FAILS(taylor(sin, x, x, -1), kInvalidArgument, "taylor", "order");
  EXPECT_FAILS(taylor(sin, x, ones({3}), 2), kShape, "taylor", "direction");
  EXPECT_FAILS(taylor(sin, x, Tensor(), 2), kUndefinedTensor, "taylor");
  EXPECT_FAILS(laplacian(sin, cast(x, kComplex64)), kDType, "laplacian");
}

TEST(Laplacian, GivesEachOutputsSumOverAllElements) {
  const Tensor x = tensor({{1.0, 2.0}, {3.0, 4.0}});
  const auto f = [](const Tensor& a) { return stack({sum(a * a * a), det(a), sum(a)}); };
  const auto [u, du, lap] = laplacian(f, x);
  EXPECT_TRUE(has_values(u, {100, -2, 10}, 1e-14));
  EXPECT_EQ(du.shape(), Shape({3, 2, 2}));
  EXPECT_TRUE(is_close(du, jacobian(f, x), 1e-14));
  EXPECT_TRUE(has_values(lap, {60, 0, 0}, 1e-14, 1e-13));
  EXPECT_TRUE(
      has_values(laplacian([](const Tensor& a) { return sum(a); }, ones({0})).laplacian, {0}));
}

TEST(Laplacian, CarriesTheSecondDerivativesAsOneRow) {
  const MLP net = wide_network({50, 8, 8, 8});
  const OpCounter counter;
  laplacian(net, uniform({50}));
  // For each layer: the value, 50 slopes, their sum, and two rows of the recorded pass.
  EXPECT_LE(counter.product_rows, 3 * 54);
}

TEST(Laplacian, AddsUpItsChunksAndDifferentiatesThem) {
  const Tensor w = variable({0.5});
  const Tensor x = uniform({2000});
  const Tensor lap = laplacian([&](const Tensor& at) { return sum(sin(w * at)); }, x).laplacian;
  const Tensor expected = -sum(w * w * sin(w * x));
  EXPECT_TRUE(is_close(lap, expected, 1e-11));
  EXPECT_TRUE(is_close(grad(lap, w), grad(expected, w), 1e-11));
}

}  // namespace
}  // namespace twingrad
