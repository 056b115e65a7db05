// What a compiled function takes from, and does to, the state outside the function.
#include <map>
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(CompiledState, ReadsCapturedStorageAfresh) {
  const Tensor w = tensor({1.0, 2.0});
  double host[] = {10, 20};
  const Tensor blob = from_blob(host, {2});
  const auto f = compile([&] { return exp(0 * w) * w + blob; });
  f();
  w.mul_(2);
  host[1] = 30;
  EXPECT_TRUE(has_values(f(), {12, 34}));
  EXPECT_EQ(f.stats().recordings, 1);
}

TEST(CompiledState, TellsAnArgumentFromTheSameTensorCaptured) {
  const Tensor w = tensor({2.0});
  const auto f = compile([&](const Tensor& a, const Tensor& b) { return 100 * a + 10 * b + w; });
  EXPECT_TRUE(has_values(f(w, w), {222}));
  EXPECT_TRUE(has_values(f(tensor({3.0}), tensor({4.0})), {342}));
}

TEST(CompiledState, KeepsTheOrderOfReadsAndWritesWhateverOverlaps) {
  const Tensor w = tensor({1.0, 2.0, 3.0});
  const auto f = compile([&](const Tensor& a, const Tensor& b) {
    const Tensor before = clone(w);
    const Tensor total = sum(w);
    a.add_(b);
    return cat({before * 1, stack({total, sum(w)})});
  });
  EXPECT_TRUE(has_values(f(zeros({2}, {kFloat64}), ones({2}, {kFloat64})), {1, 2, 3, 6, 6}));
  EXPECT_TRUE(has_values(f(slice(w, 0, 1, 3), slice(w, 0, 0, 2)), {1, 2, 3, 6, 9}));
  EXPECT_TRUE(has_values(w, {1, 3, 5}));
}

TEST(CompiledState, StartsItsOwnTensorsAnewInEachCall) {
  const auto f = compile([](const Tensor& x) {
    Tensor total = tensor({1.0, 1.0});
    const Tensor filled = zeros({2}, {kFloat64});
    const Tensor early = filled + 5;
    total += x;
    slice(filled, 0, 1, 2).fill_(3);
    return total + filled + early;
  });
  for (int call = 0; call < 3; ++call) EXPECT_TRUE(has_values(f(tensor({1.0, 2.0})), {7, 11}));
}

TEST(CompiledState, AWriteMakesAnEarlierTapeStale) {
  const Tensor w = variable({2});
  const auto f = compile([&] { w.detach().add_(1); });
  f();
  const Tensor y = sum(w * w);
  f();
  EXPECT_FAILS(y.backward(), kStaleValue, "backward");
}

TEST(CompiledState, DrawsTheNumbersThatEagerExecutionWould) {
  const auto noisy = [](const Tensor& x) {
    rand({3});  // Unused, but it moves the stream.
    const Tensor late = randn({50});
    return dropout(cumsum(dropout(x), 0)) + late + randint(9, {50}) + randperm(50);
  };
  const auto f = compile(noisy);
  const Tensor x = ones({50});
  for (const std::uint64_t seed : {1, 2}) {
    const auto three_calls = [&](const auto& g) {
      const GeneratorGuard stream{Generator(seed)};
      return stack({g(x), g(x), g(x)});
    };
    EXPECT_TRUE(is_close(three_calls(f), three_calls(noisy)));
  }
  EXPECT_EQ(f.stats().recordings, 1);
}

TEST(CompiledState, AccumulatesReadsAndClearsGradients) {
  const Tensor w = variable({1, 1});
  const auto add = compile([&](const Tensor& x) { sum(w * x).backward(); });
  const auto read = compile([&] { return w.grad().defined() ? 2 * w.grad() : -ones({2}); });
  EXPECT_TRUE(has_values(read(), {-1, -1}));
  add(tensor({1.0, 2.0}));
  const Tensor first = w.grad();
  EXPECT_TRUE(has_values(read(), {2, 4}));
  add(tensor({10.0, 20.0}));
  EXPECT_TRUE(has_values(read(), {22, 44}));
  EXPECT_TRUE(has_values(first, {1, 2}));
  compile([&] { w.zero_grad(); })();
  EXPECT_FALSE(w.grad().defined());
}

TEST(CompiledState, GivesGradientsToArgumentsAndToItsOwnLeaves) {
  const auto f = compile([](const Tensor& x) {
    const Tensor own = (2 * x).detach().requires_grad_();
    for (int pass = 0; pass < 2; ++pass) sum(x * own).backward();
    return own.grad();
  });
  const Tensor a = variable({1});
  const Tensor b = variable({3});
  for (const Tensor& x : {a, b, b}) EXPECT_TRUE(is_close(f(x), 2 * x));
  EXPECT_TRUE(has_values(a.grad(), {4}));
  EXPECT_TRUE(has_values(b.grad(), {24}));
}

template <class MakeOptimizer>
void expect_same_training(const MakeOptimizer& make) {
  const Tensor x = uniform({40, 3});
  const Tensor target = uniform({40, 1});
  const auto trained = [&](bool compiles) {
    const GeneratorGuard stream{Generator(1)};
    const MLP network({3, 8, 1}, {.activation = tanh});
    network.to(kFloat64);
    auto optimizer = make(network.parameters());
    LRSchedule schedule(optimizer, step_lr(3, {.gamma = 0.5}));
    const auto eager = [&] {
      optimizer.zero_grad();
      mse_loss(network(dropout(x, {0.1})), target).backward();
      clip_grad_norm_(network.parameters(), 0.1);
      optimizer.step();
      schedule.step();
    };
    const auto compiled = compile(eager, {.check_every = 4});
    for (int step = 0; step < 10; ++step) {
      if (step == 5) optimizer.set_lr(0.3);
      if (step == 7) optimizer.load_state_dict(optimizer.state_dict());
      compiles ? compiled() : eager();
    }
    EXPECT_EQ(schedule.steps(), 10);
    return cat({flatten(network.parameters()[0]), network.parameters()[1]}).detach();
  };
  EXPECT_TRUE(is_close(trained(true), trained(false), 1e-10));
}

TEST(CompiledState, TrainsAsEagerExecutionDoes) {
  expect_same_training([](const TensorList& p) { return Adam(p, {.lr = 0.1}); });
  expect_same_training(
      [](const TensorList& p) { return SGD(p, {.lr = 0.1, .momentum = 0.9, .dampening = 0.5}); });
}

TEST(CompiledState, FollowsTheModeFreezingAndDtypeOfAModule) {
  struct Model : Module {
    void list(Members& members) override {
      members("w", w);
      members("dropout", dropout);
    }
    Tensor w = ones({64}).requires_grad_();
    Dropout dropout{0.5};
  } model;
  const auto f =
      compile([&] { return sum(Dropout(0)(model.dropout(model.w)) == 1) * amax(model.w); });
  EXPECT_TRUE(has_values(f(), {0}));
  model.eval();
  EXPECT_TRUE(has_values(f(), {64}));
  model.train();
  EXPECT_TRUE(f().requires_grad());
  model.freeze();
  EXPECT_FALSE(f().requires_grad());
  model.to(kFloat64);
  EXPECT_EQ(f().dtype(), kFloat64);

  const auto evaluate = compile([&] {
    model.eval();
    return sum(model.dropout(model.w));
  });
  for (int call = 0; call < 2; ++call) {
    model.train();
    EXPECT_TRUE(has_values(evaluate(), {64}));
    EXPECT_FALSE(model.is_training());
  }
}

TEST(CompiledState, CapturedIndicesMayChangeAShape) {
  const Tensor index = tensor({0, 1, 1});
  const auto f = compile([&](const Tensor& x) {
    return std::pair(scatter_sum(x, index), to_dense(sparse_coo(unsqueeze(index, 0), x, {3})));
  });
  const Tensor x = tensor({1.0, 2.0, 4.0});
  f(x);
  EXPECT_TRUE(has_values(f(2 * x).first, {2, 12}));
  index.copy_(tensor({2, 0, 0}));
  const auto [sums, dense] = f(x);
  EXPECT_TRUE(has_values(sums, {6, 0, 1}));
  EXPECT_TRUE(has_values(dense, {6, 0, 1}));
}

TEST(CompiledState, MaySetItselfUpInTheFirstCall) {
  Tensor total;
  const auto f = compile([&](const Tensor& x) {
    if (!total.defined()) total = zeros_like(x);
    return 1 * total.add_(x);
  });
  for (const double expected : {2, 4, 6, 8}) EXPECT_TRUE(has_values(f(tensor({2.0})), {expected}));
  EXPECT_TRUE(has_values(total, {8}));
}

TEST(CompiledState, ALazySetUpMayHappenForEachShapeAndMayTrain) {
  std::map<std::int64_t, std::pair<Tensor, std::unique_ptr<SGD>>> models;
  const auto f = compile([&](const Tensor& x) {
    auto& [w, sgd] = models[x.size(0)];
    if (!w.defined())
      sgd = std::make_unique<SGD>(w = ones_like(x).requires_grad_(), SGDOptions{.lr = 0.25});
    sgd->zero_grad();
    sum(w * x).backward();
    sgd->step();
    return mean(w);
  });
  for (const double expected : {0.75, 0.5, 0.25}) {
    for (const std::int64_t size : {1, 2}) EXPECT_TRUE(has_values(f(ones({size})), {expected}));
  }
}

TEST(CompiledState, FreezesAndThawsInEveryCall) {
  const Tensor a = variable({1});
  const Tensor b = variable({1});
  SGD sgd({a, b}, {.lr = 0.5});
  const auto f = compile(
      [&] {
        for (const auto& [trained, fixed] : {std::pair(a, b), std::pair(b, a)}) {
          trained.requires_grad_();
          sgd.zero_grad();
          sum(a * b).backward();
          fixed.requires_grad_(false);
          sgd.step();
        }
      },
      {.check_every = 3});
  for (int call = 0; call < 3; ++call) f();
  // (a, b) goes to (1/2, 3/4), (1/8, 11/16) and (-7/32, 51/64).
  EXPECT_TRUE(has_values(cat({a, b}), {-7.0 / 32, 51.0 / 64}));
  EXPECT_FALSE(a.requires_grad());
}

TEST(CompiledState, FollowsANewGroupAndTheModeOfACopiedModule) {
  const Tensor a = variable({0});
  const Tensor b = variable({0});
  SGD sgd({a}, {.lr = 1});
  Dropout layer(1);
  const auto f = compile([&] {
    sgd.zero_grad();
    sum(a + b).backward();
    sgd.step();
    return Dropout(layer)(ones({1}));
  });
  EXPECT_TRUE(has_values(f(), {0}));
  layer.eval();
  EXPECT_TRUE(has_values(f(), {1}));
  sgd.add_group({b}, {.lr = 1});
  f();
  f();
  EXPECT_TRUE(has_values(cat({a, b}), {-4, -2}));
}

TEST(CompiledState, AnArgumentKeepsItsKindOfPlaceOnTheTape) {
  const Tensor x = variable({0, 0});
  EXPECT_TRUE(has_values(compile([](const Tensor& h) { return h + h.is_leaf(); })(2 * x), {0, 0}));
  sum(x).backward();
  x.requires_grad_(false);
  EXPECT_TRUE(
      has_values(compile([](const Tensor& frozen) { return 2 * frozen.grad(); })(x), {2, 2}));
}

TEST(CompiledState, FollowsNumbersHandlesBranchesAndHooks) {
  double scale = 2;
  int calls = 0;
  Tensor batch = tensor({1.0});
  Tensor total = tensor({0.0});
  const Tensor w = variable({1});
  const auto f = compile([&] {
    if (++calls % 2 == 0) total = total + grad(sum(scale * batch * w), w);
  });
  const auto twice = [&] { return f(), f(), total; };
  EXPECT_TRUE(has_values(twice(), {2}));
  scale = 3;
  EXPECT_TRUE(has_values(twice(), {5}));
  batch = tensor({10.0});
  EXPECT_TRUE(has_values(twice(), {35}));
  w.register_hook([](const Tensor& g) { return -g; });
  EXPECT_TRUE(has_values(twice(), {5}));
}

TEST(CompiledState, NeverLeavesTheHostsMemoryForLater) {
  for (const std::int64_t size : {2, 100'000}) {
    const Tensor owned = ones({size}, {kFloat64});
    const Tensor total = compile([&] {
      Values host(size, 1.0);
      const Tensor first = from_blob(host.data(), {size}) * 2;
      const Tensor second = owned * 10;
      double* const pointer = owned.data<double>();
      host[0] = pointer[0] = 100;
      const Tensor third = owned + from_blob(host.data(), {size});
      host[0] = pointer[0] = 0;
      return select(first + second + third, 0, 0);
    })();
    EXPECT_TRUE(has_values(total, {212}));
  }
}

TEST(CompiledState, AnotherThreadMayReadWhatIsPendingAndWriteToWhatItReads) {
  const auto f = compile([](const Tensor& x) {
    const Tensor doubled = x * 2;
    Tensor y;
    std::thread([&] { y = compile([&] { return doubled + 1; })(); }).join();
    const Tensor old = x * y;
    std::thread([&] { x.add_(100); }).join();
    const Tensor own = old + x;
    std::thread([&] { own.mul_(2); }).join();
    return own + 1;
  });
  for (int call = 0; call < 2; ++call) EXPECT_TRUE(has_values(f(tensor({5.0})), {321}));
}

TEST(CompiledState, MaySeedAndChooseItsOwnRandomNumbers) {
  const auto noisy = [] {
    const GeneratorGuard own{Generator(7)};
    const Tensor first = rand({4});
    manual_seed(3);
    return first - 2 * randn({4});
  };
  EXPECT_TRUE(is_close(compile(noisy)(), noisy()));
}

TEST(CompiledState, ACheckAllowsForSumsThatCancel) {
  const auto f =
      compile([](const Tensor& x) { return sum(sin(x) - mean(sin(x))); }, {.check_every = 1});
  for (int call = 0; call < 5; ++call) EXPECT_TRUE(has_values(f(rand({30'000})), {0}, 0, 0.05));
  EXPECT_EQ(f.stats().checks, 5);
}

TEST(CompiledState, RunsACustomKernelAndItsSavedState) {
  const CustomOp scaled = custom_op(
      "scaled", {.kernel =
                     [](CustomCall& call) {
                       const double first = *call.input(0).data<const double>();
                       call.save(first);
                       return call.input(0) * first;
                     },
                 .backward = [](CustomCall& call) { return call.grad() * call.saved<double>(); }});
  const auto f = compile([&](const Tensor& x) {
    const Tensor y = scaled(x + 1);
    return cat({y, grad(sum(y), x)}).detach();
  });
  f(variable({1, 2}));
  EXPECT_TRUE(has_values(f(variable({4, 5})), {25, 30, 5, 5}));
}

TEST(CompiledState, ACustomKernelsShapesMayChange) {
  const CustomOp kept = custom_op("kept", {.kernel = [](const Tensor& x) { return nonzero(x); }});
  const auto f = compile([&](const Tensor& x) { return sum(kept(x)); });
  EXPECT_TRUE(has_values(f(tensor({0.0, 1.0})), {1}));
  EXPECT_TRUE(has_values(f(tensor({1.0, 0.0})), {0}));
  EXPECT_TRUE(has_values(f(tensor({0.0, 1.0, 1.0})), {3}));
}

TEST(CompiledState, RunsHooksAndCheckpointedCode) {
  const Tensor w = variable({1});
  w.register_hook([](const Tensor& g) { return -g; });
  const auto f = compile([&](const Tensor& x) {
    return grad(sum(checkpoint([&](const Tensor& v) { return square(v * w); }, x)), w);
  });
  f(tensor({1.0}));
  EXPECT_TRUE(has_values(f(tensor({3.0})), {-18}));
}

TEST(CompiledState, TheGradientOfDetHoldsAtASingularMatrixThatWasNotRecorded) {
  const auto f = compile([](const Tensor& a) { return grad(det(a), a); });
  EXPECT_TRUE(
      has_values(f(tensor({{1.0, 2.0}, {3.0, 4.0}}).requires_grad_()), {4, -3, -2, 1}, 1e-13));
  EXPECT_TRUE(
      has_values(f(tensor({{1.0, 2.0}, {2.0, 4.0}}).requires_grad_()), {4, -2, -2, 1}, 1e-12));
}

}  // namespace
}  // namespace twingrad
