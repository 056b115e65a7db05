// The problems, their starts and their minima are those of Moré, Garbow and Hillstrom (1981).
// NIST's Statistical Reference Datasets certify two of them, as MGH09 and MGH10, and add BoxBOD,
// Rat42 and Rat43.
#include <cmath>
#include <stdexcept>

#include "tests/support/folder.h"
#include "tests/support/support.h"

namespace twingrad {
namespace {

using Residuals = Tensor (*)(const Tensor&);

Tensor counting(double from, double to) { return arange(from, to + 1, {.dtype = kFloat64}); }

Tensor kowalik_osborne(const Tensor& x) {
  const Tensor u = tensor({4.0, 2.0, 1.0, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625});
  const Tensor y = tensor(
      {0.1957, 0.1947, 0.1735, 0.16, 0.0844, 0.0627, 0.0456, 0.0342, 0.0323, 0.0235, 0.0246});
  return y - x[0] * u * (u + x[1]) / (u * (u + x[2]) + x[3]);
}

Tensor meyer(const Tensor& x) {
  const Tensor y = tensor({34780, 28610, 23650, 19630, 16370, 13720, 11540, 9744, 8261, 7030, 6005,
                           5147, 4427, 3820, 3307, 2872});
  return x[0] * exp(x[1] / (45 + 5 * counting(1, 16) + x[2])) - y;
}

Tensor rat42(const Tensor& b) {
  return b[0] / (1 + exp(b[1] - b[2] * tensor({9, 14, 21, 28, 42, 57, 63, 70, 79}))) -
         tensor({8.93, 10.8, 18.59, 22.33, 39.35, 56.11, 61.73, 64.62, 67.08});
}

Tensor rat43(const Tensor& b) {
  return b[0] / pow(1 + exp(b[1] - b[2] * counting(1, 15)), 1 / b[3]) -
         tensor({16.08, 33.83, 65.8, 97.2, 191.55, 326.2, 386.87, 520.53, 590.03, 651.92, 724.93,
                 699.56, 689.96, 637.56, 717.41});
}

Tensor brown_badly_scaled(const Tensor& x) {
  return stack({x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2});
}

Tensor powell_badly_scaled(const Tensor& x) {
  return stack({1e4 * x[0] * x[1] - 1, sum(exp(-x)) - 1.0001});
}

Tensor jennrich_sampson(const Tensor& x) {
  const Tensor i = counting(1, 10);
  return 2 + 2 * i - exp(i * x[0]) - exp(i * x[1]);
}

Tensor brown_dennis(const Tensor& x) {
  const Tensor t = counting(1, 20) / 5;
  return square(x[0] + t * x[1] - exp(t)) + square(x[2] + x[3] * sin(t) - cos(t));
}

Tensor rosenbrock_residuals(const Tensor& x) {
  const Tensor odd = x[Slice(0, {}, 2)];
  return cat({10 * (x[Slice(1, {}, 2)] - square(odd)), 1 - odd});
}

StepResult fitted(Residuals f, const Tensor& x) {
  return LevenbergMarquardt(x, {.max_iter = 5000}).step([&] { return f(x); });
}

StepResult advanced(BFGS& bfgs, Residuals f) {
  return bfgs.step([&] {
    Tensor loss = sum(square(f(bfgs.parameters()[0])));
    loss.backward();
    return loss;
  });
}

TEST(LevenbergMarquardt, ReachesNistsCertifiedValuesFromBothStarts) {
  struct Case {
    Residuals f;
    Values far;
    Values near;
    Values certified;
  };
  const Case cases[] = {
      {kowalik_osborne,
       {25, 39, 41.5, 39},
       {0.25, 0.39, 0.415, 0.39},
       {1.9280693458e-1, 1.9128232873e-1, 1.2305650693e-1, 1.3606233068e-1}},
      {meyer,
       {2, 400'000, 25'000},
       {0.02, 4000, 250},
       {5.6096364710e-3, 6.1813463463e3, 3.4522363462e2}},
      {rat42, {100, 1, 0.1}, {75, 2.5, 0.07}, {7.2462237576e1, 2.6180768402, 6.7359200066e-2}},
      {rat43,
       {100, 10, 1, 1},
       {700, 5, 0.75, 1.3},
       {6.9964151270e2, 5.2771253025, 7.5962938329e-1, 1.2792483859}}};
  for (const auto& [f, far, near, certified] : cases) {
    for (const Tensor& x : {variable(far), variable(near)}) {
      const StepResult result = fitted(f, x);
      EXPECT_TRUE(result.converged);
      EXPECT_TRUE(has_values(x, certified, 1e-7));
    }
  }
}

TEST(LevenbergMarquardt, ReachesKnownMinimaWithBadScalesAndLargeResiduals) {
  const Tensor x = variable({1, 1});
  EXPECT_TRUE(fitted(brown_badly_scaled, x).converged);
  EXPECT_TRUE(has_values(x, {1e6, 2e-6}, 1e-14));
  EXPECT_LT(fitted(powell_badly_scaled, variable({0, 1})).loss, 1e-28);
  EXPECT_NEAR(fitted(jennrich_sampson, variable({0.3, 0.4})).loss, 124.362, 1e-3);
  EXPECT_NEAR(fitted(brown_dennis, variable({25, 5, -5, -1})).loss, 85822.2, 0.1);
}

TEST(LevenbergMarquardt, InterpolatesWithMoreParametersThanResiduals) {
  MLP net({1, 30, 1}, {.activation = tanh});
  net.to(kFloat64);
  net.at<Linear>(2).bias.requires_grad_(false);
  const Tensor frozen = clone(net.at<Linear>(2).bias);
  const Tensor x = unsqueeze(linspace(-2, 2, 8, {kFloat64}), 1);
  EXPECT_LT(LevenbergMarquardt(net.parameters()).step([&] { return net(x) - sin(x); }).loss, 1e-25);
  EXPECT_TRUE(is_close(net.at<Linear>(2).bias, frozen));
}

TEST(LevenbergMarquardt, TakesComplexNumbersAndBacksAwayFromNan) {
  const Tensor z = complex(tensor({1.0}), 1).requires_grad_();
  const Tensor x = variable({100});
  LevenbergMarquardt({z, x}).step([&] { return cat({z * z + 4, cast(log(x), kComplex128)}); });
  EXPECT_TRUE(has_values(cat({real(z), imag(z), x}), {0, 2, 1}, 0, 1e-14));
}

TEST(LevenbergMarquardt, AThrowLeavesTheLastFinishedIteration) {
  const Tensor x = variable({-1.2, 1});
  int calls = 0;
  const auto failing = [&] {
    return ++calls == 2 ? throw std::runtime_error("stop") : rosenbrock_residuals(x);
  };
  EXPECT_THROW(LevenbergMarquardt{x}.step(failing), std::runtime_error);
  EXPECT_TRUE(has_values(x, {-1.2, 1}));
  EXPECT_FAILS(LevenbergMarquardt{x}.step([&] { return log(x); }), kAnomaly, "step", "finite");
  EXPECT_FAILS(LevenbergMarquardt{x}.step([&] { return x.detach(); }), kNoGradient, "step");
}

TEST(BFGS, EachUpdateReachesKnownMinima) {
  for (const HessianUpdate update :
       {HessianUpdate::kSelfScaledBroyden, HessianUpdate::kSelfScaledBFGS, HessianUpdate::kBFGS}) {
    const auto least = [&](Residuals f, const Tensor& x) {
      BFGS bfgs(x, {.max_iter = 5000, .update = update});
      const StepResult result = advanced(bfgs, f);
      EXPECT_TRUE(result.converged);
      return result.loss;
    };
    EXPECT_LT(least(rosenbrock_residuals, tile(tensor({-1.2, 1.0}), 20).requires_grad_()), 1e-14);
    EXPECT_LT(least(brown_badly_scaled, variable({1, 1})), 1e-14);
    EXPECT_NEAR(least(kowalik_osborne, variable({0.25, 0.39, 0.415, 0.39})), 3.0750560385e-4,
                1e-14);
    EXPECT_NEAR(least(meyer, variable({0.02, 4000, 250})), 87.945855171, 1e-6);
  }
}

TEST(BFGSKernel, TheBitsDoNotDependOnTheNumberOfThreads) {
  const Tensor start = uniform({602});
  std::vector<Tensor> ends;
  for (const int threads : {1, 3}) {
    const ThreadsGuard guard(threads);
    BFGS bfgs(ends.emplace_back(clone(start).requires_grad_()));
    advanced(bfgs, rosenbrock_residuals);
    const Tensor matrix = bfgs.state_dict().at("model.matrix");
    EXPECT_TRUE(is_close(matrix, transpose(matrix, 0, 1)));
  }
  EXPECT_TRUE(is_close(ends[0], ends[1]));
}

using SecondOrderCheckpoint = InFolder;

TEST_F(SecondOrderCheckpoint, ResumesBitForBit) {
  const Tensor x = variable({0.25, 0.39, 0.415, 0.39});
  BFGS bfgs(x, {.max_iter = 3, .update = HessianUpdate::kSelfScaledBFGS});
  LevenbergMarquardt fit(x, {.max_iter = 2});
  const auto advance = [](BFGS& first, LevenbergMarquardt& second) {
    advanced(first, kowalik_osborne);
    second.step([&] { return kowalik_osborne(second.parameters()[0]); });
  };
  advance(bfgs, fit);
  save_checkpoint(path("run"), {{"bfgs", bfgs}, {"fit", fit}});
  const Tensor copy = clone(x.detach()).requires_grad_();
  advance(bfgs, fit);

  BFGS other_bfgs(copy);
  LevenbergMarquardt other_fit(copy);
  load_checkpoint(path("run"), {{"bfgs", other_bfgs}, {"fit", other_fit}});
  advance(other_bfgs, other_fit);
  EXPECT_TRUE(is_close(copy, x));
}

TEST(SecondOrder, BacksAwayFromWhereASolverFindsNoAnswer) {
  const Residuals f = [](const Tensor& a) {
    return root([&](const Tensor& x) { return x * x - a; }, ones_like(a)) - 0.1;
  };
  const Tensor a = variable({0.5});
  fitted(f, a);
  EXPECT_TRUE(has_values(a, {0.01}, 1e-9));
  BFGS bfgs(variable({0.5}), {.max_iter = 100});
  advanced(bfgs, f);
  EXPECT_TRUE(has_values(bfgs.parameters()[0], {0.01}, 1e-4));
}

TEST(SecondOrder, RefusesAStaleClosureAndALossThatUnderflows) {
  const Tensor a = variable({1});
  const Tensor stale = exp(a);
  EXPECT_FAILS(LevenbergMarquardt(a).step([&] { return stale - 6; }), kFreedTape, "step", "freed");
  BFGS bfgs(a);
  EXPECT_FAILS(advanced(bfgs, [](const Tensor& x) { return 1e-100 * (x - 2); }), kAnomaly, "step",
               "scale the loss");
}

}  // namespace
}  // namespace twingrad
