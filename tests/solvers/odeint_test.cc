#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// y = exp(-k t² / 2).
Function fading(const Tensor& k) {
  return [k](const Tensor& t, const Tensor& y) { return -k * t * y; };
}

double error_at_two(const OdeOptions& options) {
  return abs(odeint(fading(tensor(1.0)), tensor(1.0), tensor({0.0, 0.5, 2.0}), options)[2] -
             std::exp(-2))
      .item<double>();
}

TEST(Odeint, RungeKuttaIsOfOrderFour) {
  EXPECT_NEAR(
      error_at_two({OdeMethod::kRungeKutta4, 50}) / error_at_two({OdeMethod::kRungeKutta4, 100}),
      16, 0.5);
}

TEST(Odeint, DormandPrinceFollowsItsTolerance) {
  for (const double rtol : {1e-4, 1e-8, 1e-12}) EXPECT_LT(error_at_two({.rtol = rtol}), rtol);
}

TEST(Odeint, GoesBackwardAndTakesRepeatedTimesAndOtherDTypes) {
  const Tensor times = tensor({2.0, 1.0, 1.0, -0.5});
  const auto turning = [](const Tensor& /*t*/, const Tensor& y) { return Complex(0, 1) * y; };
  const Tensor expected = exp(times * Complex(0, 1));
  EXPECT_TRUE(is_close(odeint(turning, expected[0], times), expected, 1e-8));
  EXPECT_TRUE(is_close(odeint(fading(tensor(1.0F)), tensor(1e-20F), times),
                       cast(1e-20 * exp(2 - square(times) / 2), kFloat32), 1e-4));
}

TEST(Odeint, BothMethodsPassTheVerifierToThirdOrder) {
  for (const OdeOptions& options :
       {OdeOptions{OdeMethod::kRungeKutta4}, OdeOptions{OdeMethod::kRungeKutta4, 3}, OdeOptions(),
        OdeOptions{.checkpoint = true}}) {
    const auto f = [&](const Tensor& k, const Tensor& y0, const Tensor& times) {
      return odeint([&](const Tensor& t, const Tensor& y) { return sin(k * flip(y, 0) + t); }, y0,
                    times, options);
    };
    const CheckReport report =
        gradcheck(f, {uniform({2}), uniform({2}), tensor({0.1, 0.6, 1.5})},
                  {.order = 3, .transforms = options.method == OdeMethod::kRungeKutta4});
    EXPECT_TRUE(report.ok()) << report;
  }
}

TEST(Odeint, TheStepsSuitTheDerivativesWhereYStandsStill) {
  const Tensor y0 = variable({0});
  EXPECT_TRUE(has_values(grad(odeint(fading(tensor(1.0)), y0, tensor({0, 3}))[1], y0),
                         {std::exp(-4.5)}, 1e-6));
  const Tensor drive = variable({0});
  const auto driven = [&](const Tensor& t, const Tensor& /*y*/) {
    return sin(drive) * cos(20 * t);
  };
  EXPECT_TRUE(has_values(grad(odeint(driven, tensor({0.0}), tensor({0, 3}))[1], drive),
                         {std::sin(60) / 20}, 1e-6));
}

TEST(Odeint, AnErrorSaysWhereItStopped) {
  const auto exploding = [](const Tensor& /*t*/, const Tensor& y) { return y * y; };
  EXPECT_FAILS(odeint(exploding, tensor(2.0), tensor({0, 1})), kNotConverged, "odeint", "blow up");
  EXPECT_FAILS(odeint(fading(tensor(1e6)), tensor(1.0), tensor({0, 1}), {.max_steps = 100}),
               kNotConverged, "odeint", "stiff");
  const auto of_start = [&](const Tensor& y0) { return odeint(exploding, y0, tensor({0, 1})); };
  EXPECT_FAILS(vmap(of_start, zeros({2})), kNotCompilable, "odeint", "kRungeKutta4");
  EXPECT_FAILS(odeint(exploding, tensor(1.0), tensor({0.0, kNan})), kInvalidArgument, "odeint",
               "finite");
}

TEST(Odeint, EachElementIsRightAtItsOwnScale) {
  const auto decay = [](const Tensor& /*t*/, const Tensor& y) { return y * tensor({0.0, -10.0}); };
  EXPECT_TRUE(has_values(odeint(decay, tensor({1e6, 1e-6}), tensor({0, 1}))[1],
                         {1e6, 1e-6 * std::exp(-10)}, 1e-5));
  // One case among eight billion people grows logistically.
  const auto epidemic = [](const Tensor& /*t*/, const Tensor& y) {
    return y[0] / 8e9 * y[1] * tensor({-0.5F, 0.5F});
  };
  EXPECT_TRUE(has_values(odeint(epidemic, tensor({8e9F, 1.0F}), tensor({0, 40}))[1][1],
                         {8e9 / (1 + 8e9 * std::exp(-20))}, 1e-3));
}

TEST(Odeint, AnElementThatIsOnlyRoundingCostsFewSteps) {
  const auto f = [](const Tensor& t, const Tensor& y) {
    return stack({-y[0], square(sin(t)) + square(cos(t)) - 1});
  };
  for (const DType dtype : {kFloat32, kFloat64}) {
    EXPECT_TRUE(
        has_values(odeint(f, tensor({1, 0}, {dtype}), tensor({0, 5}), {.max_steps = 300})[1],
                   {std::exp(-5), 0}, 0, 1e-5));
  }
}

TEST(Odeint, CrossesAJumpFromRestButNoPole) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const auto driven = [&](Tensor (*force)(const Tensor&), double start) {
      const auto f = [&](const Tensor& t, const Tensor& y) { return force(t - 1) - y; };
      return odeint(f, tensor(start, {dtype}), tensor({0.0, 2.3}))[1];
    };
    const double error = dtype == kFloat32 ? 1e-3 : 1e-7;
    for (const double start : {0.0, 1e-9}) {
      EXPECT_TRUE(has_values(driven(relu, start), {0.3 + std::exp(-1.3)}, error));
      EXPECT_TRUE(has_values(driven([](const Tensor& t) { return cast(t > 0, t.dtype()); }, start),
                             {1 - std::exp(-1.3)}, error));
    }
    EXPECT_FAILS(driven([](const Tensor& t) { return 1 / square(cos(2 * t + 2)); }, 0),
                 kNotConverged, "odeint", "blow up");
  }
}

TEST(Odeint, RoundingInFloat32IsNoReasonToStopOrToDrift) {
  const auto end_of = [](const Function& f, const Tensor& y0, double t) {
    return odeint(f, y0, tensor({0.0, t}), {.max_steps = 20'000})[1];
  };
  EXPECT_TRUE(has_values(
      end_of([](const Tensor& t, const Tensor& y) { return cos(t) - y; }, tensor(0.5F), 1000),
      {(std::cos(1000) + std::sin(1000)) / 2}, 1e-3));
  EXPECT_TRUE(
      has_values(end_of([](const Tensor& /*t*/, const Tensor& y) { return -y; }, tensor(1.0F), 20),
                 {std::exp(-20)}, 1e-3));
  const auto coarse = [](const Tensor& /*t*/, const Tensor& y) {
    return -cast(cast(y, kFloat32), kFloat64);
  };
  EXPECT_TRUE(has_values(end_of(coarse, tensor(1.0), 3), {std::exp(-3)}, 1e-6));
  for (const float start : {0.0F, 300.0F}) {
    const auto switched = [&](const Tensor& /*t*/, const Tensor& y) {
      return stack({ones_like(y[0]), cast(y[0] > start + 2, kFloat32) - y[1]});
    };
    EXPECT_TRUE(
        has_values(end_of(switched, tensor({start, 0.0F}), 4)[1], {1 - std::exp(-2)}, 1e-3));
  }
}

TEST(Odeint, NoticesAPulseAfterAQuietStart) {
  const auto pulse = [](const Tensor& t, const Tensor& /*y*/) {
    return cast(abs(t - 4.5) < 0.5, kFloat64);
  };
  EXPECT_TRUE(has_values(odeint(pulse, tensor(0.0), tensor({0, 10}))[1], {1}, 1e-6));
}

}  // namespace
}  // namespace twingrad
