// Expected values and evaluation counts are those of PyTorch 2.13 in float64.
#include <cmath>
#include <stdexcept>

#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor rosenbrock(const Tensor& x) {
  const Tensor before = slice(x, 0, 0, -1);
  return sum(100 * square(slice(x, 0, 1, x.numel()) - square(before)) + square(1 - before));
}

template <class Options>
testing::AssertionResult reaches(const Options& options, const Values& expected,
                                 const LRCurve& curve = warmup_lr(0)) {
  const Tensor x = variable({-1.2, 1, 0.5});
  FirstOrder<Options> optimizer(x, options);
  LRSchedule schedule(optimizer, curve);
  for (int step = 0; step < 30; ++step) {
    optimizer.zero_grad();
    (rosenbrock(x) / 100).backward();
    optimizer.step();
    schedule.step();
  }
  return has_values(x, expected, 1e-12);
}

TEST(OptimizerKernel, SgdFollowsPyTorch) {
  EXPECT_TRUE(reaches(SGDOptions{}, {-1.1440732233352116, 0.9693823670494706, 0.5273626839690644}));
  EXPECT_TRUE(
      reaches(SGDOptions{.lr = 0.02, .momentum = 0.9, .dampening = 0.3, .weight_decay = 0.1},
              {-0.7402358916144909, 0.5060368515883941, 0.17653142242341524}));
  EXPECT_TRUE(reaches(SGDOptions{.lr = 0.02, .momentum = 0.8, .nesterov = true},
                      {-0.8791558386166497, 0.7851999388386476, 0.6229190741739975}));
  EXPECT_TRUE(reaches(SGDOptions{.weight_decay = 0.5, .maximize = true},
                      {-1.255288631818249, 1.02057560808139, 0.4604956391495791}));
}

TEST(OptimizerKernel, AdamAndAdamWFollowPyTorch) {
  EXPECT_TRUE(
      reaches(AdamOptions{}, {-1.1703047164612292, 0.9708400260530307, 0.5295167351462604}));
  EXPECT_TRUE(reaches(
      AdamOptions{
          .lr = 0.1, .betas = {0.8, 0.9}, .eps = 1e-3, .weight_decay = 0.1, .amsgrad = true},
      {-0.6360791567936623, 0.4176498125182343, 0.1774565619285949}));
  EXPECT_TRUE(
      reaches(AdamWOptions{}, {-1.1699531858247767, 0.9705476934897218, 0.5293598942686994}));
  EXPECT_TRUE(reaches(AdamWOptions{.lr = 0.05, .weight_decay = 0.3, .maximize = true},
                      {-2.1266170047047215, 1.9974811369668561, -1.0373246239962137}));
}

TEST(Schedule, FollowsPyTorch) {
  EXPECT_TRUE(reaches(SGDOptions{.lr = 0.05},
                      {-0.905051754217111, 0.8200896946232932, 0.6654513029156464},
                      step_lr(7, {.gamma = 0.5})));
  EXPECT_TRUE(reaches(AdamOptions{.lr = 0.1},
                      {-0.8562967800911002, 0.7403056173414551, 0.5629019456369011},
                      warmup_lr(5, cosine_lr(20, {.eta_min = 0.01}))));
}

TEST(Schedule, ChainsWithAnotherAndGoesOnFromARateThatWasSet) {
  SGD sgd({variable({0})});
  sgd.set_lr(0.9);
  LRSchedule warmup(sgd, warmup_lr(2));
  LRSchedule decay(sgd, step_lr(4));
  for (const double rate : {0.3, 0.6, 0.9, 0.9, 0.09, 0.09}) {
    EXPECT_NEAR(sgd.lr(), rate, 1e-15);
    warmup.step();
    decay.step();
  }
  const NamedTensors state = decay.state_dict();
  sgd.set_lr(0.5);
  decay.step();
  EXPECT_NEAR(sgd.lr(), 0.5, 1e-15);
  decay.load_state_dict(state);
  EXPECT_NEAR(sgd.lr(), 0.09, 1e-15);
}

TEST(Schedule, AChainComesBackFromZeroWithAllItsFactors) {
  SGD sgd(variable({0}), {.lr = 8});
  const auto off_at = [](std::int64_t first, std::int64_t last) {
    return [=](double base, std::int64_t step) { return step >= first && step <= last ? 0 : base; };
  };
  LRSchedule warmup(sgd, warmup_lr(2, {}, {.start_factor = 0}));
  LRSchedule early(sgd, off_at(3, 4));
  LRSchedule decay(sgd, step_lr(2, {.gamma = 0.5}));
  LRSchedule late(sgd, off_at(4, 5));
  for (const double rate : {0.0, 4.0, 4.0, 0.0, 0.0, 0.0, 1.0, 1.0}) {
    EXPECT_EQ(sgd.lr(), rate);
    const NamedTensors state = decay.state_dict();
    decay.step();
    decay.load_state_dict(state);
    for (LRSchedule* schedule : {&warmup, &early, &decay, &late}) schedule->step();
  }
}

TEST(Schedule, GoesOnFromARateThatWasSetAfterAZero) {
  for (const double first : {0.0, 8.0}) {
    SGD sgd(variable({0}), {.lr = first});
    LRSchedule decay(sgd, step_lr(1, {.gamma = 0.5}));
    sgd.set_lr(0);
    decay.step();
    EXPECT_EQ(sgd.lr(), 0);
    sgd.set_lr(2);
    decay.step();
    EXPECT_EQ(sgd.lr(), 1);
  }
}

TEST(Optimizer, AGroupInheritsTheOptionsThatItLeavesOut) {
  AdamW adam(variable({0}), {.lr = 0.5, .betas = {0.5, 0.75}, .weight_decay = 2, .amsgrad = true});
  adam.set_lr(0.25);
  adam.add_group(variable({0}), {.weight_decay = 0});
  adam.add_group(variable({0}), {.betas = {0.1, 0.2}, .amsgrad = false});
  adam.add_group(variable({0}), AdamWOptions{});
  const auto of = [&](std::size_t group) {
    const AdamWOptions& o = adam.options(group);
    return std::tuple(o.lr, o.betas[1], o.weight_decay, o.amsgrad);
  };
  EXPECT_EQ(of(1), std::tuple(0.5, 0.75, 0.0, true));
  EXPECT_EQ(of(2), std::tuple(0.5, 0.2, 2.0, false));
  EXPECT_EQ(of(3), std::tuple(1e-3, 0.999, 1e-2, false));
  SGD sgd(variable({0}), {.lr = 0.5, .momentum = 0.9});
  sgd.add_group(variable({0}), {.lr = 2});
  EXPECT_EQ(sgd.options(1).momentum, 0.9);
}

// Each step is far below half the gap between numbers at 1.
TEST(Optimizer, SmallStepsAddUpInHalfTypesThroughAResumeAndAWrite) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const Tensor x = variable({1, 1}, dtype);
    NamedTensors state;
    const auto step = [&](SGD& sgd) {
      sum(x).backward();
      sgd.step();
      sgd.zero_grad();
    };
    for (int k = 0; k < 256; ++k) {
      SGD sgd(x, {.lr = 0x1p-14});
      if (k > 0) sgd.load_state_dict(state);
      if (k == 255) select(x.detach(), 0, 1).fill_(0);
      k % 64 == 1 ? static_cast<void>(compile([&] { step(sgd); })()) : step(sgd);
      state = sgd.state_dict();
    }
    EXPECT_TRUE(has_values(x, {1 - 0x1p-6, -0x1p-14})) << dtype;
  }
}

TEST(Optimizer, EachGroupHasItsOwnOptionsAndBaseRate) {
  const Tensor a = variable({0});
  const Tensor b = variable({0});
  const Tensor unused = variable({1});
  SGD sgd(a, {.lr = 1});
  LRSchedule schedule(sgd, step_lr(1, {.gamma = 0.5}));
  sgd.add_group({b, unused}, {.lr = 8, .weight_decay = 0.25});
  for (int step = 0; step < 2; ++step) {
    sgd.zero_grad();
    sum(a + b).backward();
    sgd.step();
    schedule.step();
  }
  EXPECT_TRUE(has_values(cat({a, b, unused}), {-1.5, -4, 1}));
  EXPECT_EQ(sgd.lr(1), 2);
}

// Adam's first step moves each real number by lr, against the sign of its gradient.
TEST(OptimizerKernel, TakesEveryDTypeAndStride) {
  for (const DType dtype : {kFloat16, kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128}) {
    for (const std::int64_t rows : {3, 70'001}) {
      const Tensor host = zeros({rows, 4}, {dtype});
      for (const Tensor& x : {zeros({rows, 2}, {dtype}), slice(host, 1, 0, 4, {.step = 2})}) {
        Adam adam(x.requires_grad_(), {.lr = 0.5, .eps = 1e-20});
        const Scalar unit = is_complex(dtype) ? Scalar(Complex(1, -1)) : Scalar(1);
        set_grad(x, broadcast_to(tensor({1e-4, -2.0}) * unit, x.shape()));
        adam.step();
        EXPECT_LT(amax(abs(x - tensor({-0.5, 0.5}) * unit)).item<double>(), 1e-6) << dtype;
      }
      EXPECT_FALSE(any(slice(host, 1, 1, 4, {.step = 2}) != 0).item<bool>());
    }
  }
}

TEST(Optimizer, AStepMakesAnEarlierTapeStale) {
  const Tensor x = variable({1});
  SGD sgd(x);
  const Tensor loss = sum(x * x);
  loss.backward({.retain_graph = true});
  sgd.step();
  EXPECT_FAILS(loss.backward(), kStaleValue, "backward");
}

TEST(Optimizer, RefusesBadParametersAndOptions) {
  const Tensor x = variable({1});
  EXPECT_FAILS(SGD(x * 2), kNoGradient, "SGD", "result of an op");
  EXPECT_FAILS(SGD({x, x}), kInvalidArgument, "SGD", "parameter 1 was given before");
  EXPECT_FAILS(SGD(tensor({1})), kDType, "SGD");
  EXPECT_FAILS(SGD(x, {.nesterov = true}), kInvalidArgument, "SGD", "momentum");
  EXPECT_FAILS(Adam(x, {.lr = kNan}), kInvalidArgument, "Adam", "lr");
  EXPECT_FAILS(AdamW(x, {.betas = {0.9, 1}}), kInvalidArgument, "AdamW", "betas");
  EXPECT_FAILS(LBFGS(std::vector<Tensor>()), kInvalidArgument, "LBFGS", "no parameters");
  EXPECT_FAILS(cosine_lr(0), kInvalidArgument, "cosine_lr");
  Adam adam(x);
  sum(x).backward();
  adam.options().eps = -1;
  EXPECT_FAILS(adam.step(), kInvalidArgument, "step", "eps");
  EXPECT_TRUE(has_values(x, {1}));
}

TEST(Clipping, ScalesOrClampsAllGradientsTogether) {
  const Tensor a = variable({0}, kFloat16);
  const Tensor b = variable({0, 0});
  const Tensor unused = variable({0});
  set_grad(a, tensor({30'000.0}));
  set_grad(b, tensor({0.0, -40'000.0}));
  EXPECT_TRUE(has_values(clip_grad_norm_({a, b, unused}, 1e6), {50'000}, 1e-7));
  EXPECT_TRUE(has_values(clip_grad_norm_({a, b, b}, 5), {50'000}, 1e-7));
  EXPECT_TRUE(has_values(cat({a.grad(), b.grad()}), {3, 0, -4}, 1e-6));
  EXPECT_TRUE(has_values(clip_grad_norm_({a, b}, 9, {.norm_type = kInf}), {4}, 1e-6));
  clip_grad_value_({a, b}, 2);
  EXPECT_TRUE(has_values(cat({a.grad(), b.grad()}), {2, 0, -2}));
  set_grad(b, tensor({kInf, 1.0}));
  EXPECT_FAILS(clip_grad_norm_({a, b}, 1, {.error_if_nonfinite = true}), kAnomaly,
               "clip_grad_norm_");
  EXPECT_TRUE(has_values(a.grad(), {2}));
}

TEST(Clipping, ScalesGradientsWhoseNormOrFactorLeavesTheirRange) {
  for (const auto& [dtype, size] : {std::pair(kFloat32, 1e38), std::pair(kFloat32, 1e36),
                                    std::pair(kBFloat16, 0x1p127), std::pair(kFloat64, 1e308)}) {
    const Tensor x = zeros({400}, {dtype}).requires_grad_();
    set_grad(x, full({400}, size, {dtype}));
    EXPECT_TRUE(has_values(clip_grad_norm_(x, 20 * 0x1p-20, {.error_if_nonfinite = true}),
                           {20 * size}, 1e-6));
    EXPECT_TRUE(has_values(x.grad(), Values(400, 0x1p-20), 1e-6)) << dtype;
  }
}

LBFGSResult minimize(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                     const LBFGSOptions& options = {.max_iter = 1000}) {
  return LBFGS(x.requires_grad_(), options).step([&] {
    Tensor loss = f(x);
    loss.backward();
    return loss;
  });
}

Tensor counting(std::int64_t count) { return arange(1, count + 1, {kFloat64}); }
Tensor exponentials(const Tensor& x) { return sum(exp(x) - counting(x.numel()) * x); }

TEST(Lbfgs, ReachesPyTorchsMinimumInAboutAsManyEvaluations) {
  const auto expect = [](auto f, const Tensor& x, const Tensor& minimum, double evaluations) {
    const LBFGSResult result = minimize(f, x);
    EXPECT_TRUE(result.converged);
    EXPECT_TRUE(is_close(x, minimum, 0, 1e-4));
    EXPECT_NEAR(static_cast<double>(result.evaluations), evaluations, 0.2 * evaluations);
  };
  expect(rosenbrock, variable({-1.2, 1}), ones({2}), 43);
  expect(rosenbrock, flatten(tensor({-1.2, 1.0}) + zeros({10, 2})), ones({20}), 134);
  expect([](const Tensor& x) { return sum(square(counting(50) * (x - 1))); },
         zeros({50}, {kFloat64}), ones({50}), 89);
  expect(exponentials, full({10}, 5, {kFloat64}), log(counting(10)), 20);
}

TEST(Lbfgs, WithoutALineSearchFollowsPyTorch) {
  const Tensor x = variable({1, 1, 1});
  minimize(exponentials, x, {.lr = 0.5, .max_iter = 6, .max_eval = 100, .line_search = false});
  EXPECT_TRUE(has_values(x, {0.056040746753206444, 0.70192741938013, 1.099276890922552}, 1e-10));
}

TEST(Lbfgs, WithoutALineSearchOnlyTheFirstStepIsShortened) {
  const Tensor x = variable({0.1});
  minimize([](const Tensor& t) { return sum(300 * cos(t / 3)); }, x,
           {.max_iter = 2, .max_eval = 9, .line_search = false});
  EXPECT_TRUE(has_values(x, {1.1 + 100 * std::sin(1.1 / 3)}, 1e-14));
}

TEST(Lbfgs, WithoutALineSearchAStepIntoNanIsRefusedAndUndone) {
  const Tensor x = variable({0.5});
  EXPECT_FAILS(
      minimize([](const Tensor& t) { return sum(10 * t - sqrt(t)); }, x, {.line_search = false}),
      kAnomaly, "step", "after a step");
  EXPECT_TRUE(has_values(x, {0.5}));
}

TEST(Lbfgs, StepsBackFromALossThatIsNotFinite) {
  const Tensor x = variable({0.5});
  minimize([](const Tensor& t) { return sum(100 * t - log(t)); }, x);
  EXPECT_TRUE(has_values(x, {0.01}, 1e-4));
}

TEST(Lbfgs, KeepsLearningFromATinyLoss) {
  const Tensor x = variable({-1.2, 1});
  const LBFGSResult result =
      minimize([](const Tensor& t) { return 1e-14 * rosenbrock(t); }, x,
               {.max_iter = 100, .max_eval = 300, .tolerance_grad = 0, .tolerance_change = 0});
  EXPECT_LT(result.loss, 1e-30);
}

TEST(Lbfgs, FindsTheMinimumAtAnyScaleOfTheLossAndTheParameters) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const double height : {1e-14, 1e-6, 1.0, 1e8}) {
      for (const double unit : {1e-10, 1.0, 1e8}) {
        for (const double start : {0.0, 1.0}) {
          const Tensor x = variable({start * unit, -start * unit}, dtype);
          const auto bowl = [&](const Tensor& t) {
            return height * sum(square(tensor({1.0F, 4.0F}) * (t / unit - 3)));
          };
          EXPECT_TRUE(minimize(bowl, x).converged);
          EXPECT_TRUE(has_values(x, {3 * unit, 3 * unit}, 1e-3))
              << dtype << ", " << height << ", " << unit << ", " << start;
        }
      }
    }
  }
}

TEST(Lbfgs, AStepThatRoundsToNothingIsNoConvergence) {
  const Tensor x = variable({1e8}, kFloat32);
  const auto far = [](const Tensor& t) { return sum(square(t - 2e8)); };
  EXPECT_FALSE(minimize(far, x, {.lr = 1e-9, .line_search = false}).converged);
}

TEST(Lbfgs, TakesComplexFrozenAndUnusedParameters) {
  const Tensor z = zeros({1}, {kComplex64}).requires_grad_();
  const Tensor frozen = variable({1});
  const Tensor unused = variable({7});
  LBFGS lbfgs({z, frozen.requires_grad_(false), unused});
  lbfgs.step([&] {
    Tensor loss = sum(square(abs(z - frozen * Complex(2, -3))));
    loss.backward();
    return loss;
  });
  EXPECT_TRUE(is_close(z, tensor({Complex(2, -3)}), 1e-5));
  EXPECT_TRUE(has_values(cat({frozen, unused}), {1, 7}));
}

TEST(Lbfgs, AClosureThatFailsLeavesTheLastGoodPoint) {
  const Tensor x = variable({-1.2, 1});
  int calls = 0;
  const auto throwing = [&](const Tensor& t) {
    return ++calls == 2 ? throw std::runtime_error("host") : rosenbrock(t);
  };
  EXPECT_THROW(minimize(throwing, x), std::runtime_error);
  EXPECT_TRUE(has_values(x, {-1.2, 1}));
  EXPECT_FAILS(LBFGS{x}.step([&] { return rosenbrock(x); }), kNoGradient, "step", "backward");
  EXPECT_FAILS(minimize([](const Tensor& t) { return sum(log(t)); }, x), kAnomaly, "step",
               "not finite");
}

TEST(Training, MemoryIsFlatOver100000Steps) {
  const Sequential net{Linear(2, 4), tanh, Dropout(0.1), Linear(4, 1)};
  AdamW adam(net.parameters());
  LRSchedule schedule(adam, cosine_lr(100'000));
  const auto bytes_after = [&](int steps) {
    while (steps-- > 0) {
      const Tensor x = randn({4, 2});
      mse_loss(net(x), sum(x, 1, {.keepdim = true})).backward();
      clip_grad_value_(adam.parameters(), 1);
      adam.step();
      adam.zero_grad();
      schedule.step();
    }
    return std::pair(memory_stats().allocated_bytes, memory_stats().cached_bytes);
  };
  const auto early = bytes_after(100);
  EXPECT_EQ(bytes_after(99'900), early);
}

TEST(LBFGS, FindsParametersOfVeryDifferentUnits) {
  for (const Values& units : {Values{1e5, 1}, Values{2e11, 0.3}, Values{1, 1e-6}}) {
    const Tensor x = variable(units);
    LBFGS lbfgs(x);
    const auto closure = [&] {
      Tensor loss = sum(square(x / tensor(units) - tensor({2.0, 3.0})));
      loss.backward();
      return loss;
    };
    int calls = 1;
    while (!lbfgs.step(closure).converged && calls < 20) ++calls;
    EXPECT_LT(calls, 20);
    EXPECT_TRUE(has_values(x / tensor(units), {2, 3}, 1e-4)) << units[0];
  }
}

TEST(Clipping, ATinyLimitIsKeptAndATinyGradientBelowItIsLeft) {
  for (const double size : {5e-8, 4e-7}) {
    const Tensor x = variable({1});
    sum(x * size).backward();
    clip_grad_norm_(x, 1e-7);
    EXPECT_TRUE(has_values(x.grad(), {std::min(size, 1e-7)}, 2e-3));
  }
}

}  // namespace
}  // namespace twingrad
