#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// x₀² x₁, whose gradient is (2 x₀ x₁, x₀²) and whose Hessian is [[2 x₁, 2 x₀], [2 x₀, 0]].
Tensor cubic(const Tensor& x) { return square(select(x, 0, 0)) * select(x, 0, 1); }
Tensor running(const Tensor& x) { return cumprod(x, 0); }

TEST(Transforms, GiveHandValuesOnEveryPath) {
  const Tensor x = tensor({3.0, 5.0});
  const Tensor v = tensor({1.0, 10.0});
  for (const Backward path : kPaths) {
    const TransformOptions options{.backward = path};
    const auto [value, gradient] = value_and_grad(cubic, x, options);
    EXPECT_TRUE(has_values(cat({flatten(value), gradient}), {45, 30, 9}));
    EXPECT_FALSE(value.requires_grad() || gradient.requires_grad());
    EXPECT_TRUE(has_values(vjp(running, x, v, options).derivative, {51, 30}));
    EXPECT_TRUE(has_values(jvp(running, x, v, options).derivative, {1, 35}));
    EXPECT_TRUE(has_values(hvp(cubic, x, v, options).derivative, {70, 6}));
    EXPECT_TRUE(is_close(jacobian(running, x, options), tensor({{1, 0}, {5, 3}})));
    EXPECT_TRUE(is_close(hessian(cubic, x, options), tensor({{10, 6}, {6, 0}})));
  }
}

TEST(Transforms, TakeListsWithUnusedRepeatedAndIntegerInputs) {
  const auto f = [](const Tensor& a, const Tensor& b, const Tensor& /*unused*/, const Tensor& i) {
    return std::pair(index_select(a, 0, i) * sum(b), i);
  };
  const Tensor x = variable({2, 3});
  const std::vector<Tensor> inputs = {x, x, ones({1}), tensor({1})};
  const auto blocks = jacobian(f, inputs);
  EXPECT_TRUE(has_values(cat({blocks[0][0], blocks[0][1], blocks[0][2]}, 1), {0, 5, 3, 3, 0}));
  EXPECT_FALSE(blocks[0][3].defined() || blocks[1][0].defined());
  const auto tangents = jvp(f, inputs, {ones({2}), Tensor(), Tensor(), Tensor()}).derivative;
  EXPECT_TRUE(has_values(tangents[0], {5}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Transforms, NestAndReachCapturedWeightsWithoutBeingAsked) {
  const Function slope = [](const Tensor& x) { return jvp(sin, x, ones_like(x)).derivative; };
  EXPECT_TRUE(has_values(jacobian(slope, tensor(1.0)), {-std::sin(1.0)}, 1e-15));
  EXPECT_TRUE(gradcheck([](const Tensor& x) { return hessian(cubic, exp(x)); }, uniform({2})).ok());

  const Tensor w = variable({3});
  const auto scaled = [&](const Tensor& x) { return sum(w * x * x); };
  value_and_grad(scaled, tensor(2.0)).derivative.backward();
  EXPECT_TRUE(has_values(w.grad(), {4}));
  const NoGradGuard no_grad;
  EXPECT_EQ(to_string(value_and_grad(scaled, tensor(2.0)).derivative), "tensor(12, float64)");
}

TEST(Transforms, ForwardModeFollowsComplexAndNonHolomorphicFunctions) {
  const auto f = [](const Tensor& z) { return z * z + conj(z); };
  const Complex z(1, 2);
  const Complex t(3, -1);
  EXPECT_TRUE(
      is_close(jvp(f, tensor(z), tensor(t)).derivative, tensor(2.0 * z * t + std::conj(t))));
}

TEST(Transforms, ConstantAndEmptyResultsAreZeros) {
  EXPECT_TRUE(has_values(hessian([](const Tensor& x) { return sum(x); }, ones({2})), {0, 0, 0, 0}));
  EXPECT_TRUE(has_values(
      jvp([](const Tensor&) { return ones({1}); }, ones({2}), ones({2})).derivative, {0}));
  EXPECT_EQ(jacobian([](const Tensor& x) { return slice(x, 0, 0, 0); }, ones({2})).shape(),
            (Shape{0, 2}));
}

TEST(Transforms, RefuseMismatchedArguments) {
  const Tensor x = ones({2});
  EXPECT_FAILS(value_and_grad(sin, x), kShape, "value_and_grad", "one real number");
  EXPECT_FAILS(jvp(sin, x, ones({3})), kShape, "jvp", "tangent");
  EXPECT_FAILS(vjp(sin, {x}, {x, x}), kInvalidArgument, "vjp", "2 cotangents");
  EXPECT_FAILS(jacobian(sin, cast(x, kComplex64)), kDType, "jacobian");
  EXPECT_FAILS(hessian(sin, tensor({1})), kDType, "hessian", "floating");
}

TEST(Hooks, SeeTheWholeGradientAndMayReplaceIt) {
  const Tensor x = variable({1, 2});
  const Tensor h = x * 3;
  Tensor seen;
  h.register_hook([&](const Tensor& g) { seen = g; });
  const HookHandle doubling = register_hook(h, [](const Tensor& g) { return g * 2; });
  x.register_hook([](const Tensor& g) { return g + 100; });
  const Tensor y = sum(h + h * h);
  y.backward({.retain_graph = true});
  EXPECT_TRUE(has_values(cat({seen, x.grad()}), {7, 13, 142, 178}));
  doubling.remove();
  EXPECT_TRUE(has_values(grad(y, x), {121, 139}));
}

TEST(Hooks, TakeNoPartInForwardMode) {
  const auto f = [](const Tensor& x) {
    Tensor y = x * x;
    y.register_hook([](const Tensor& g) { return g.detach(); });
    return y;
  };
  EXPECT_TRUE(has_values(jvp(f, tensor({1.0, 2.0}), ones({2})).derivative, {2, 4}));
}

TEST(Hooks, ABadResultIsAnErrorThatAccumulatesNothing) {
  const Tensor x = variable({1, 2});
  const Tensor other = variable({1});
  x.register_hook([](const Tensor& g) { return sum(g); });
  EXPECT_FAILS(sum(x * other).backward(), kShape, "backward", "hook");
  EXPECT_FALSE(x.grad().defined() || other.grad().defined());
  EXPECT_FAILS(ones({1}).register_hook([](const Tensor&) {}), kNoGradient, "register_hook");
}

TEST(AnomalyGuard, NamesTheFirstOpThatMakesANan) {
  const Tensor x = variable({4, 0});
  const Tensor given = tensor({kNan, -1.0});
  const AnomalyGuard guard;
  EXPECT_FAILS(log(given), kAnomaly, "log", "at [1] from (-1)");
  EXPECT_FAILS(softmax(full({2}, -kInf), 0), kAnomaly, "softmax", "made a NaN");
  EXPECT_TRUE(has_values(sum(given + 1), {kNan}));
  EXPECT_TRUE(has_values(grad(sum(logaddexp(x - kInf, -kInf)), x), {0, 0}));
  for (const Backward path : kPaths) {
    const Tensor y = sum(where(x > 0, x, 0) + sqrt(x) - sqrt(x));
    EXPECT_FAILS(y.backward({.backward = path}), kAnomaly, "backward", "backward pass");
  }
  EXPECT_FALSE(x.grad().defined());
}

}  // namespace
}  // namespace twingrad
