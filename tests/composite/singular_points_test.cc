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

TEST_P(SingularPoints, TheUntakenBranchOfWhereAddsNothingAtAnyOrder) {
  const Tensor x = variable({-1, 0, 4});
  const Unary outside = [](const Tensor& t) { return where(t > 0, sqrt(t), 0); };
  const Unary inside = [](const Tensor& t) { return sqrt(where(t > 0, t, 0)); };
  for (const Unary& f : {outside, inside}) {
    EXPECT_TRUE(has_values(cat(derivatives(f, x, 3)),
                           {0, 0, 0.25, 0, 0, -1.0 / 32, 0, 0, 3.0 / 256}, 1e-15));
    EXPECT_TRUE(has_values(jvp(f, x, ones_like(x)).derivative, {0, 0, 0.25}));
    EXPECT_TRUE(
        has_values(compile([&](const Tensor& t) { return grad(sum(f(t)), t); })(x), {0, 0, 0.25}));
  }
  const Unary entropy = [](const Tensor& t) {
    return where(t > 0, t * log(t) + 1 / t + pow(t, -0.5), 0);
  };
  EXPECT_TRUE(has_values(slice(derivatives(entropy, x, 3)[2], 0, 0, 2), {0, 0}));
  EXPECT_TRUE(has_values(jacobian([](const Tensor& t) { return sqrt(t); }, variable({0, 4})),
                         {kInf, 0, 0, 0.25}));
}

TEST_P(SingularPoints, ARowThatIsNotUsedMayHoldAnything) {
  const std::vector<Unary> of_rows = {
      [](const Tensor& t) { return softmax(t, 1); },
      [](const Tensor& t) { return log_softmax(t, 1); },
      [](const Tensor& t) { return logsumexp(t, 1); },
      [](const Tensor& t) { return layer_norm(t, {3}); },
      [](const Tensor& t) { return norm(t, 3, 1); },
      [](const Tensor& t) { return twingrad::std(t, 1); },
      [](const Tensor& t) { return prod(t, 1); },
      [](const Tensor& t) { return cumprod(t, 1); },
      [](const Tensor& t) { return amax(t, 1); },
      [](const Tensor& t) {
        return scatter_softmax(t, tensor({0, 0, 0}));
      },
      [](const Tensor& t) {
        return scatter_logsumexp(t, tensor({0, 0, 0}));
      },
      [](const Tensor& t) {
        return cross_entropy(t, tensor({0, 1}), {.reduction = Reduction::kNone});
      }};
  for (std::size_t k = 0; k < of_rows.size(); ++k) {
    const auto slopes = [&](double spoiler) {
      const Unary first_row = [&](const Tensor& t) { return sin(select(of_rows[k](t), 0, 0)); };
      return cat(derivatives(first_row,
                             tensor({{0.5, -1.0, 2.0}, {1.0, spoiler, 3.0}}).requires_grad_(), 2));
    };
    for (const double spoiler : {kNan, kInf})
      EXPECT_TRUE(is_close(slopes(spoiler), slopes(2), 1e-14)) << k << ", " << spoiler;
  }
}

TEST_P(SingularPoints, TheSquareOfAKinkHasItsCurvature) {
  const std::vector<Unary> squares = {
      [](const Tensor& n) { return square(n); }, [](const Tensor& n) { return pow(n, 2); },
      [](const Tensor& n) { return n * n; }, [](const Tensor& n) { return 0.5 * n * n * 2; }};
  const Tensor x = variable({0, 0});
  for (const Unary& squared : squares) {
    const auto curvature = [&](const Unary& kink) {
      return hessian([&](const Tensor& t) { return sum(squared(kink(t))); }, x);
    };
    EXPECT_TRUE(has_values(curvature([](const Tensor& t) { return norm(t); }), {2, 0, 0, 2}));
    EXPECT_TRUE(has_values(curvature([](const Tensor& t) { return abs(t); }), {2, 0, 0, 2}));
    EXPECT_TRUE(has_values(curvature([](const Tensor& t) { return twingrad::std(t); }),
                           {1, -1, -1, 1}, 1e-15));
  }
  const Tensor bonds = tensor({{0.0, 0.0}, {1.0, 0.0}}).requires_grad_();
  const Tensor rest = tensor({0.0, 1.0});
  const auto lengths = [](const Tensor& t) { return norm(t, 2, 1); };
  const std::vector<Unary> energies = {
      [&](const Tensor& t) { return sum(square(lengths(t) - rest)); },
      [&](const Tensor& t) { return sum((rest - lengths(t)) * (rest - lengths(t))); },
      [&](const Tensor& t) { return 2 * mse_loss(lengths(t), rest); },
      [&](const Tensor& t) { return sum(square(where(rest < 5, lengths(t), 7) - rest)); },
      [&](const Tensor& t) {
        return sum(square(index_select(lengths(t), 0, tensor({1, 0})) - flip(rest, 0)));
      },
      [&](const Tensor& t) {
        const Tensor l = lengths(t);
        return square(select(l, 0, 0)) + square(select(l, 0, 1) - 1);
      }};
  for (const Unary& energy : energies)
    EXPECT_TRUE(
        has_values(diagonal(reshape(hessian(energy, bonds), {4, 4})), {2, 2, 2, 0}, 1e-15, 1e-15));
  const Tensor y = variable({3, 4});
  const Tensor n = norm(y);
  EXPECT_TRUE(has_values(grad(square(n), n), {10}));
}

TEST_P(SingularPoints, ResultsAtTheEdgeOfTheRangeComeOut) {
  const Tensor big = tensor({3e38F, 3e38F, -3e38F});
  const Tensor together = tensor({0, 0, 0});
  EXPECT_TRUE(has_values(cat({scatter_sum(big, together), scatter_mean(big, together)}),
                         {3e38, 1e38}, 1e-6));
  EXPECT_TRUE(has_values(compile([](const Tensor& t) { return sum(abs(t) * sign(t)); })(big),
                         {3e38}, 1e-6));
  EXPECT_TRUE(has_values(twingrad::std(tensor({2e38F, -2e38F})), {2e38 * std::sqrt(2.0)}, 1e-6));
  EXPECT_TRUE(has_values(mse_loss(tensor({3e19F, 0.F, 0.F, 0.F}), zeros({4})), {2.25e38}, 1e-6));
  const Tensor x = variable({1e-200, 1e-200, 1e300, 1e200});
  EXPECT_TRUE(has_values(prod(x), {1e100}, 1e-14));
  EXPECT_TRUE(has_values(linear_scan(roll(x, 1, 0), tensor({1.0, 0.0, 0.0, 0.0}), 0),
                         {1, 1e-200, 0, 1e-100}, 1e-14));
  EXPECT_TRUE(has_values(cumprod(x, 0), {1e-200, 0, 1e-100, 1e100}, 1e-14));
  for (const Tensor& y : {prod(x), select(cumprod(x, 0), 0, -1)}) {
    const Tensor slope = grad(y, x, {.create_graph = true, .backward = Backward::kKernel});
    EXPECT_TRUE(has_values(slope, {1e300, 1e300, 1e-200, 1e-100}, 1e-14));
  }
}

TEST(SingularPoints, InfiniteTermsOfARunningLogSumShareItsGradient) {
  const Tensor x = variable({0, kInf, 1, kInf});
  EXPECT_TRUE(has_values(logcumsumexp(x, 0), {0, kInf, kInf, kInf}));
  EXPECT_TRUE(has_values(grad(sum(logcumsumexp(x, 0)), x), {1, 2.5, 0, 0.5}));
}

TEST(SingularPoints, ALargeOddPowerKeepsItsSign) {
  EXPECT_TRUE(has_values(pow(tensor({-1.0F}), 16'777'217), {-1}));
  EXPECT_TRUE(has_values(pow(tensor({-1.0}), -(std::int64_t{1} << 60) - 1), {-1}));
}

}  // namespace
}  // namespace twingrad
