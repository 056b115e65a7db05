// The answers at singular points and extreme magnitudes, where finite differences cannot judge.
#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

class SingularPoints : public testing::TestWithParam<Backward> {
  BackwardGuard path_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(AllPaths, SingularPoints, testing::ValuesIn(kPaths),
                         [](const auto& info) { return std::to_string(info.index); });

TEST_P(SingularPoints, APowerAtZeroHasThePolynomialsDerivatives) {
  const Tensor zero = variable({0});
  EXPECT_TRUE(
      has_values(cat(derivatives([](auto& x) { return pow(x, 3); }, zero, 5)), {0, 0, 6, 0, 0}));
  EXPECT_TRUE(has_values(cat(derivatives([](auto& x) { return pow(x, 4); }, zero, 6)),
                         {0, 0, 0, 24, 0, 0}));
  const Unary by_tensor = [](auto& x) { return pow(x, tensor({0.0, 1.0, 2.0})); };
  EXPECT_TRUE(has_values(cat(derivatives(by_tensor, zero, 4)), {1, 2, 0, 0}));
  const Tensor b = variable({2.5});
  EXPECT_TRUE(has_values(cat(grad(pow(zero, b), {zero, b})), {0, 0}));
  EXPECT_TRUE(has_values(cat(derivatives([](auto& e) { return pow(0, e); }, b, 3)), {0, 0, 0}));
}

TEST_P(SingularPoints, NormOfZerosAndStdOfAConstantHaveZeroDerivatives) {
  for (const double p : {1.0, 2.0, 3.0}) {
    const Unary f = [p](auto& x) { return norm(x, p); };
    EXPECT_TRUE(has_values(cat(derivatives(f, variable({0, 0}), 3)), Values(6, 0))) << p;
  }
  const Tensor constant = variable(Values(7, 0.1), kFloat32);
  EXPECT_TRUE(has_values(twingrad::std(constant), {0}));
  const Unary spread = [](auto& x) { return twingrad::std(x); };
  EXPECT_TRUE(has_values(cat(derivatives(spread, constant, 3)), Values(21, 0)));
}

TEST_P(SingularPoints, NormsAndAnglesScaleRatherThanOverflow) {
  for (const double scale : {0x1p100, 0x1p-100}) {
    const Tensor x = variable({3 * scale, 4 * scale}, kFloat32);
    EXPECT_TRUE(has_values(norm(x), {5 * scale}));
    EXPECT_TRUE(has_values(grad(norm(x), x), {0.6, 0.8}, 1e-6));
    EXPECT_TRUE(has_values(twingrad::std(x), {scale / std::sqrt(2.0)}, 1e-6));
    const Tensor angle = atan2(select(x, 0, 0), select(x, 0, 1));
    EXPECT_TRUE(has_values(grad(angle, x), {0.16 / scale, -0.12 / scale}, 1e-6));
  }
  const Tensor far = variable({0x1p100}, kFloat32);
  EXPECT_TRUE(has_values(grad(asinh(far) + acosh(far), far), {0x1p-99}, 1e-6));
}

TEST_P(SingularPoints, ACotangentOrACountNeverMultipliesAnExtremeScale) {
  const Tensor tiny = variable({3e-25, 4e-25}, kFloat32);
  EXPECT_TRUE(has_values(grad(square(norm(tiny)), tiny), {6e-25, 8e-25}, 1e-6));
  const Tensor huge = variable({3e30, 4e30}, kFloat32);
  EXPECT_TRUE(has_values(grad(norm(huge) * 1e10, huge), {6e9, 8e9}, 1e-6));
  EXPECT_TRUE(has_values(twingrad::std(tensor({2e38F, -2e38F, 2e38F, -2e38F})),
                         {4e38 / std::sqrt(3.0)}, 1e-6));
  EXPECT_TRUE(has_values(var(pad(tensor({2e19F}), {0, 999})), {4e35}, 1e-5));
  EXPECT_TRUE(has_values(softplus(tensor({1e38F}), {.beta = 10}), {1e38}, 1e-6));
  const Tensor with_zero = variable({0, 1, 4});
  EXPECT_TRUE(has_values(grad(norm(with_zero, 0.5), with_zero), {0, 3, 1.5}, 1e-15));
}

TEST_P(SingularPoints, ANumberAsOperandKeepsItsDigitsInTheGradient) {
  const Tensor x = variable({1});
  EXPECT_TRUE(has_values(grad(pow(2.0, x), x), {2 * std::log(2.0)}, 1e-15));
  EXPECT_TRUE(has_values(grad(pow(1e-60, x), x), {1e-60 * std::log(1e-60)}, 1e-14));
  EXPECT_TRUE(has_values(grad(atan2(x * 1e60, 1e60), x), {0.5}, 1e-15));
  const Tensor z = tensor(Complex(1, 2)).requires_grad_();
  const Complex c(0.1, 3e60);
  EXPECT_TRUE(is_close(grad(real(z * c), z), tensor(std::conj(c))));
  EXPECT_TRUE(is_close(grad(real(add(0, z, {c})), z), tensor(std::conj(c))));
  EXPECT_TRUE(is_close(grad(real(z / c), z), tensor(1.0 / std::conj(c)), 1e-15));
}

TEST_P(SingularPoints, SmoothActivationsStayFiniteInTheirTails) {
  const std::vector<Function::Unary> functions = {
      sigmoid,
      logsigmoid,
      silu,
      tanh,
      [](auto& x) { return softplus(x); },
      [](auto& x) { return elu(x); },
      [](auto& x) { return gelu(x); },
      [](auto& x) { return gelu(x, {GeluApproximation::kTanh}); },
      [](auto& x) { return logaddexp(x, 0); }};
  const Tensor tails = variable({-3e38, -1e20, -800, 800, 1e20, 3e38}, kFloat32);
  for (std::size_t i = 0; i < functions.size(); ++i) {
    const std::vector<Tensor> d = derivatives(functions[i], tails, 4);
    EXPECT_TRUE(all(isfinite(cat({functions[i](tails), d[0]}))).item<bool>()) << i;
    EXPECT_TRUE(has_values(cat({d[1], d[2], d[3]}), Values(18, 0))) << i;
  }
}

TEST_P(SingularPoints, LogsigmoidAndSoftplusKeepTheirCurvatureFarOut) {
  const Tensor x = variable({50, -50});
  const double curvature = std::exp(-50.0);
  EXPECT_TRUE(has_values(derivatives(logsigmoid, x, 2)[1], {-curvature, -curvature}, 1e-14));
  const Unary f = [](auto& t) { return softplus(t); };
  EXPECT_TRUE(has_values(derivatives(f, x, 3)[2], {-curvature, curvature}, 1e-14));
}

TEST_P(SingularPoints, MinusInfinityMasksElementsOut) {
  const Tensor x = variable({900, 900, -kInf});
  const Tensor y = softmax(x, 0);
  EXPECT_TRUE(has_values(y, {0.5, 0.5, 0}));
  EXPECT_TRUE(has_values(grad(select(y, 0, 0), x), {0.25, -0.25, 0}));
  EXPECT_TRUE(has_values(grad(cross_entropy(x, tensor(1)), x), {0.5, -0.5, 0}));

  const Unary nested = [](auto& t) {
    return logsumexp(cat({logsumexp(t + full({2}, -kInf), 0, {.keepdim = true}), t}));
  };
  EXPECT_TRUE(has_values(nested(variable({2})), {2}));
  EXPECT_TRUE(has_values(cat(derivatives(nested, variable({2}), 3)), {1, 0, 0}));
  const Unary pair = [](auto& t) { return logaddexp(t, t); };
  EXPECT_TRUE(has_values(cat(derivatives(pair, variable({-kInf}), 2)), {0, 0}));
  EXPECT_TRUE(has_values(logsumexp(tensor({{kInf, 1.0}, {kInf, kNan}}), 1), {kInf, kNan}));
}

TEST_P(SingularPoints, KinksAndTiesFollowPyTorch) {
  const Tensor x = variable({0, 2, 2});
  EXPECT_TRUE(has_values(grad(sum(relu(x) + abs(x)), x), {0, 2, 2}));
  EXPECT_TRUE(has_values(grad(sum(atan2(x, 0)), x), {0, 0, 0}));
  EXPECT_TRUE(has_values(grad(amax(x), x), {0, 0.5, 0.5}));
  EXPECT_TRUE(has_values(grad(sum(maximum(x, 2)), x), {0, 0.5, 0.5}));
  EXPECT_TRUE(has_values(grad(sum(clamp(x, {.min = 0, .max = 2})), x), {1, 1, 1}));
  EXPECT_TRUE(has_values(grad(sum(leaky_relu(x, {0.25})), x), {0.25, 1, 1}));
}

TEST_P(SingularPoints, TheUntakenBranchOfWhereCanStillMakeNan) {
  const Tensor x = variable({0, 4});
  EXPECT_TRUE(has_values(grad(sum(where(x > 0, sqrt(x), 0)), x), {kNan, 0.25}));
  EXPECT_TRUE(has_values(grad(sum(sqrt(where(x > 0, x, 0))), x), {0, 0.25}));
}

}  // namespace
}  // namespace twingrad
