// What a compiled function returns, what makes it run early, and what it costs.
#include <memory>
#include <stdexcept>
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor integers(const std::vector<std::int64_t>& values) { return tensor(values); }

TEST(Compile, RunsTheFunctionInEachCallAndThePassesOnce) {
  int runs = 0;
  const auto f = compile([&](const Tensor& x, const Tensor& y) {
    ++runs;
    return sum(x * y + 1);
  });
  EXPECT_TRUE(has_values(f(tensor({1.0, 2.0}), tensor({3.0, 4.0})), {13}));
  EXPECT_TRUE(has_values(f(tensor({5.0, 6.0}), tensor({-1.0, 2.0})), {9}));
  EXPECT_EQ(runs, 2);
  EXPECT_EQ(f.stats().recordings, 1);
  EXPECT_EQ(f.stats().replays, 2);
}

TEST(Compile, TakesAndReturnsWhatTheFunctionDoes) {
  const Tensor x = tensor({1.0, 2.0});
  const auto [twice, total] = compile([](const auto& a) { return std::pair(2 * a, sum(a)); })(x);
  EXPECT_TRUE(has_values(twice, {2, 4}));
  EXPECT_TRUE(has_values(total, {3}));

  const auto on_list = compile([](const std::vector<Tensor>& all) {
    return std::vector{all[0] + all.back(), Tensor()};
  });
  EXPECT_TRUE(has_values(on_list({x, x, -3 * x})[0], {-2, -4}));
  EXPECT_FALSE(on_list({x})[1].defined());

  const auto without_either = compile([&] { x.add_(1); });
  without_either();
  without_either();
  EXPECT_TRUE(has_values(x, {3, 4}));

  const auto optional =
      compile([](const Tensor& a, const Tensor& b) { return b.defined() ? a + b : -a; });
  EXPECT_TRUE(has_values(optional(x, Tensor()), {-3, -4}));
  EXPECT_TRUE(has_values(optional(x, x), {6, 8}));
}

TEST(Compile, TakesAndReturnsAnyType) {
  struct Pair {
    Tensor value;
    int count;
  };
  const auto f =
      compile([](const Linear& layer, Pair& state, std::unique_ptr<double> scale) -> Pair& {
        state = {layer(state.value) * *scale, state.count + 1};
        return state;
      });
  const Linear layer(2, 2);
  Pair state{ones({2}), 0};
  const Tensor expected = layer(layer(state.value) * 2) * 3;
  for (const double scale : {2, 3})
    EXPECT_EQ(&f(layer, state, std::make_unique<double>(scale)), &state);
  EXPECT_TRUE(is_close(state.value, expected, 1e-5, 1e-6));
  EXPECT_EQ(state.count, 2);
}

TEST(Compile, ReplaysNestedGradientsOnBothPaths) {
  for (const Backward path : kPaths) {
    const BackwardGuard scope(path);
    const auto f = compile([](const Tensor& x) {
      return derivatives([](const Tensor& v) { return v * v * v * v; }, x, 3);
    });
    f(variable({1, 0}));
    const std::vector<Tensor> found = f(variable({2, -3}));
    EXPECT_TRUE(has_values(found[found.size() - 3], {32, -108}));
    EXPECT_TRUE(has_values(found.back(), {48, -72}));
    EXPECT_EQ(f.stats().eager_calls, path == Backward::kBoth ? 2 : 0);
  }
}

TEST(Compile, TakesANewSparsePattern) {
  const auto f = compile([](const SparseTensor& s, const Tensor& x) {
    const Tensor y = matmul(s, x);
    return std::pair(y, grad(sum(y), s));
  });
  const auto matrix = [](const Tensor& dense) { return to_sparse_csr(dense).requires_grad_(); };
  const Tensor x = tensor({1.0, 10.0});
  f(matrix(tensor({{1.0, 0.0}, {0.0, 1.0}})), x);
  EXPECT_TRUE(has_values(f(matrix(tensor({{2.0, 0.0}, {0.0, 3.0}})), x).first, {2, 30}));
  EXPECT_EQ(f.stats().recordings, 1);
  const auto [y, gradient] = f(matrix(tensor({{0.0, 2.0}, {3.0, 0.0}})), x);
  EXPECT_EQ(f.stats().recordings, 1);
  EXPECT_TRUE(has_values(y, {20, 3}));
  EXPECT_EQ(gradient.layout(), Layout::kCsr);
  EXPECT_TRUE(has_values(to_dense(gradient), {0, 10, 1, 0}));
}

TEST(Compile, TakesIndicesAsDataAndChecksThemInEachCall) {
  const auto f = compile([](const Tensor& x, const Tensor& from, const Tensor& to) {
    return scatter_sum(2 * index_select(x, 0, from), to, {.dim = 0, .dim_size = 2});
  });
  const Tensor x = tensor({1.0, 10.0, 100.0});
  const Tensor from = integers({0, 1, 2});
  EXPECT_TRUE(has_values(f(x, from, integers({0, 0, 1})), {22, 200}));
  EXPECT_TRUE(has_values(f(x, from, integers({1, 0, 1})), {20, 202}));
  from.data<std::int64_t>()[0] = 2;  // Without mark_modified.
  EXPECT_TRUE(has_values(f(x, from, integers({1, 0, 1})), {20, 400}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_FAILS(f(x, integers({0, 3, 1}), integers({1, 0, 1})), kIndex, "index_select",
                 "index[1] is 3");
    EXPECT_FAILS(f(x, from, integers({1, 0, 2})), kIndex, "scatter_sum", "index[2] is 2");
  }
  EXPECT_TRUE(has_values(f(x, from, integers({1, 0, 1})), {20, 400}));
}

TEST(Compile, NoticesOneChangeAmongManyIndices) {
  const auto eager = [](const Tensor& x, const Tensor& index, std::int64_t size) {
    return scatter_max(x, index, {.dim_size = size}).values;
  };
  const auto f = compile(eager);
  const Tensor x = arange(1000.0);
  const Tensor index = arange(1000) % 3;
  EXPECT_TRUE(has_values(f(x, index, 3), {999, 997, 998}));
  select(index, 0, 999).fill_(1);
  EXPECT_TRUE(has_values(f(x, index, 3), {996, 999, 998}));
  EXPECT_FAILS(f(x, index, 2), kIndex, "scatter_max");
}

TEST(Compile, ChecksAnIndexWhoseResultGoesUnused) {
  const auto f =
      compile([](const Tensor& x, const Tensor& index) { index_select(x, 0, index + 1); });
  f(ones({2}), integers({0}));
  EXPECT_FAILS(f(ones({2}), integers({1})), kIndex, "index_select");
}

TEST(Compile, NeverOverwritesOrSharesWhatItHasReturned) {
  const auto f = compile([](const Tensor& x) {
    return std::vector{x + 1, x + 1, clone(x), tensor({7.0}), zeros({2})};
  });
  const Tensor x = tensor({1.0});
  const std::vector<Tensor> first = f(x);
  for (const Tensor& y : f(tensor({5.0}))) y.add_(100);
  first[0].zero_();
  x.zero_();
  EXPECT_TRUE(has_values(cat(first), {0, 2, 1, 7, 0, 0}));
  EXPECT_TRUE(has_values(cat(f(x)), {1, 1, 0, 7, 0, 0}));
}

TEST(Compile, KeepsItsIntermediatesInOneWorkspace) {
  const ThreadsGuard one_thread(1);
  const Tensor w = uniform({300, 300}).requires_grad_();
  const auto f = compile(
      [&](const Tensor& x) { return grad(sum(square(softmax(tanh(linear(x, w)), 1))), w); });
  const Tensor x = uniform({2000, 300});
  f(x);
  EXPECT_GT(f.stats().workspace_bytes, 8 * x.numel());
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  f(x);
  EXPECT_LT(memory_stats().peak_bytes - before, 2 * 8 * w.numel());
}

TEST(Compile, NeedsAFractionOfEagerMemoryForANetworkOverRows) {
  const ThreadsGuard one_thread(1);
  const MLP network({2, 20, 20, 20, 1}, {.activation = tanh});
  const Tensor x = rand({20'000, 2}).requires_grad_();
  const auto step = [&] {
    const Tensor slope = grad(sum(network(x)), x, {.create_graph = true});
    return grad(mean(square(slope)), network.parameters(), {.allow_unused = true});
  };
  const std::int64_t inputs = memory_stats().allocated_bytes;
  const auto peak_of = [&](const auto& f) {
    reset_peak_memory();
    f();
    return memory_stats().peak_bytes - inputs;
  };
  EXPECT_LT(10 * peak_of(compile(step)), peak_of(step));
}

TEST(Compile, ACheckpointSavesMemoryInside) {
  const Linear layer(64, 64);
  const auto block = [layer](Tensor h) {
    for (int k = 0; k < 8; ++k) h = cumsum(tanh(layer(h)), 0) / 1000;
    return h;
  };
  const Tensor x = randn({1000, 64});
  const auto peak_and_gradient = [&](bool checkpoints) {
    const std::int64_t before = memory_stats().allocated_bytes;
    reset_peak_memory();
    const Tensor gradient = compile([&] {
      Tensor h = x;
      for (int k = 0; k < 8; ++k) h = checkpoints ? checkpoint(block, h) : block(h);
      return grad(sum(h), layer.parameters()[0]);
    })();
    return std::pair(memory_stats().peak_bytes - before, gradient);
  };
  const auto [high, expected] = peak_and_gradient(false);
  const auto [low, found] = peak_and_gradient(true);
  EXPECT_LT(2 * low, high);
  EXPECT_TRUE(is_close(found, expected, 1e-4, 1e-4));
}

TEST(Compile, AWeightThatIsUsedOftenTakesItsMemoryOnce) {
  const Tensor w = randn({128, 128}) / 20;
  const auto f = compile([&](Tensor h) {
    for (int k = 0; k < 200; ++k) h = tanh(linear(h, w));
    return h;
  });
  f(randn({512, 128}));
  EXPECT_LT(f.stats().workspace_bytes, 20 * 4 * w.numel());
}

TEST(Compile, ALongLoopNeedsNoMoreMemoryThanAShortOne) {
  const Tensor x = ones({50'000});
  using Round = Tensor (*)(const Tensor& state, const Tensor& x, int k);
  for (const Round round : std::vector<Round>{
           [](const Tensor&s, const Tensor&v, int) { return s * 0.9 + randn_like(v); },
           [](const Tensor&s, const Tensor&v, int k) { return s + sum(cumsum(v * k, 0)); },
           [](const Tensor&s, const Tensor&v, int k) {
             return s + v * sin(arange(50'000.0) * k);
           }}) {
    const auto peak_for = [&](int rounds) {
      const std::int64_t before = memory_stats().allocated_bytes;
      reset_peak_memory();
      compile([&](const Tensor& v) {
        Tensor s = v;
        for (int k = 0; k < rounds; ++k) s = round(s, v, k + 2);
        return s;
      })(x);
      return memory_stats().peak_bytes - before;
    };
    EXPECT_LT(peak_for(200), 1.5 * peak_for(40));
  }
}

TEST(Compile, ChecksAnIntegerDivisorInEachCall) {
  const auto unused = compile([](const Tensor& x) { return remainder(7, x), x + 1; });
  const auto in_a_chain = compile([](const Tensor& x) { return remainder(x + 1, x) + 1; });
  unused(integers({1}));
  in_a_chain(integers({1}));
  EXPECT_FAILS(unused(integers({0})), kInvalidArgument, "remainder", "by zero");
  EXPECT_FAILS(in_a_chain(integers({0})), kInvalidArgument, "remainder", "by zero");
}

TEST(Compile, RunsWhatIsPendingForEachKindOfRead) {
  compile([] {
    const auto pending = [] { return tensor({1.0, 0.0, 3.0}) * 2; };
    EXPECT_EQ(sum(pending()).item<double>(), 8);
    EXPECT_EQ(pending().to_vector<double>(), Values({2, 0, 6}));
    EXPECT_EQ(*slice(pending(), 0, 2, 3).data<const double>(), 6);
    EXPECT_THAT(to_string(pending()), testing::HasSubstr("[2, 0, 6]"));
    EXPECT_TRUE(has_values(nonzero(pending()), {0, 2}));
    EXPECT_EQ(to_sparse_coo(pending()).nnz(), 2);
    EXPECT_EQ(scatter_sum(pending(), cast(pending(), kInt64)).numel(), 7);
  })();
}

TEST(Compile, ALoopMayRunUntilItConverges) {
  const auto square_root = compile([](const Tensor& a) {
    Tensor x = a;
    while (abs(x * x - a).item<double>() > 1e-12) x = (x + a / x) / 2;
    return x;
  });
  for (const double a : {4.0, 81.0, 2.0})
    EXPECT_TRUE(has_values(square_root(tensor(a)), {std::sqrt(a)}, 1e-12));
  EXPECT_LE(square_root.stats().recordings, 3);
  EXPECT_THAT(square_root.explain(), testing::ContainsRegex("-- run early for item, [0-9] times"));
}

TEST(Compile, SynchronizeRunsWhatIsPending) {
  const auto f = compile([](const Tensor& x) {
    Tensor y = sin(x);
    synchronize(x.device());
    return y;
  });
  f(ones({2}));
  EXPECT_THAT(f.explain(), testing::HasSubstr("-- run early for synchronize"));
}

TEST(Compile, IndicesFromIndicesMakeNothingRunEarly) {
  const auto f = compile([](const Tensor& x, const Tensor& labels) {
    const Tensor y = roll(index_select(sin(x), 0, (labels + 1) % 3), 1, 1);
    return grad(cross_entropy(y, labels, {.ignore_index = 2}), x);
  });
  f(uniform({3, 4}).requires_grad_(), integers({0, 2, 1}));
  EXPECT_THAT(f.explain(), testing::HasSubstr("kernel checked_index, at once"));
  EXPECT_THAT(f.explain(), testing::Not(testing::HasSubstr("run early")));
}

TEST(Compile, ACallThatThrowsLeavesWhatEagerCodeWould) {
  const Tensor w = variable({1, 2});
  SGD sgd({w}, {.lr = 1});
  Tensor before;
  Tensor after;
  const auto f = compile([&](const Tensor& position) {
    before = w.detach() * 3;
    sum(index_select(w * w, 0, cast(position * 2, kInt64))).backward();
    sgd.step();
    after = w.detach() * 3;
    throw std::logic_error("the user's own");
  });
  EXPECT_FAILS(f(tensor({1.0})), kIndex, "index_select");
  EXPECT_TRUE(has_values(cat({before, w}), {3, 6, 1, 2}));
  EXPECT_FALSE(after.defined());
  EXPECT_THROW(f(tensor({0.5})), std::logic_error);
  EXPECT_TRUE(has_values(cat({after, w}), {3, -6, 1, -2}));
}

TEST(Compile, ATensorThatMemoryWasShortForGetsItsValuesLater) {
  const Tensor x = ones({1 << 20});
  Tensor left;
  Tensor small;
  const auto f = compile([&](const Tensor& v) {
    small = sum(v);
    left = v * 2;
  });
  empty_cache();
  const std::int64_t limit = set_memory_limit(memory_stats().allocated_bytes + (1 << 20));
  EXPECT_FAILS(f(x), kOutOfMemory, "compile");
  const Tensor large = left;
  EXPECT_TRUE(has_values(small + 1, {(1 << 20) + 1}));
  EXPECT_FAILS(sum(large), kOutOfMemory, "sum");
  f(ones({1}));
  set_memory_limit(limit);
  EXPECT_TRUE(has_values(left, {2}));
  x.zero_();
  EXPECT_TRUE(has_values(mean(large), {2}));
}

TEST(Compile, ItsResultsHaveDerivativesOfEveryOrder) {
  const auto f = compile([](const Tensor& v) { return v * v * v * v; });
  f(variable({1, 0}));
  const std::vector<Tensor> found = derivatives(f, variable({2, -3}), 3);
  EXPECT_TRUE(has_values(found[found.size() - 3], {32, -108}));
  EXPECT_TRUE(has_values(found.back(), {48, -72}));
  EXPECT_EQ(f.stats().replays, 2);
}

TEST(Compile, ArgumentsMayShareAVariableOrHaveATapeBehindThem) {
  const Tensor w = variable({2});
  const auto f = compile([&](const Tensor& a, const Tensor& b) { return grad(sum(a * b * w), a); });
  const Tensor x = variable({3});
  const Tensor y = variable({5});
  EXPECT_TRUE(
      has_values(cat({f(x, y), f(x, x), f(w, y), f(2 * x, y), f(x, x * x)}), {10, 12, 20, 10, 54}));
  x.register_hook([](const Tensor& g) { return 2 * g; });
  EXPECT_TRUE(has_values(f(x, y), {20}));
}

TEST(Compile, GuardsWorkInside) {
  const Tensor w = variable({1});
  EXPECT_FAILS(compile([&] {
                 const Tensor negative = -w;
                 const AnomalyGuard guard;
                 sqrt(negative);
               })(),
               kAnomaly, "sqrt");
  const auto both =
      compile([&] { return grad(sum(sin(w * 2)), w, {.backward = Backward::kBoth}); });
  EXPECT_TRUE(has_values(both(), {2 * std::cos(2)}, 1e-14));
}

TEST(Compile, RunsEagerlyInsideAnotherRecordingOrAGuard) {
  const auto inner = compile([](const Tensor& x) { return sqrt(x); });
  const auto outer = compile([&](const Tensor& x) { return grad(sum(inner(x)), x); });
  outer(variable({1}));
  EXPECT_TRUE(has_values(outer(variable({4})), {0.25}));
  EXPECT_EQ(inner.stats().eager_calls, 2);
  const AnomalyGuard guard;
  EXPECT_FAILS(inner(tensor({-1.0})), kAnomaly, "sqrt");
}

TEST(Compile, ServesSeveralThreadsAtOnce) {
  constexpr int kThreads = 4;
  constexpr int kCalls = 60;
  const Tensor w = variable({2});
  const auto f = compile(
      [&](const Tensor& x, const Tensor& index) {
        Tensor y = sum(cumsum(index_select(x, 0, index) * w, 0));
        y.backward();
        return y;
      },
      {.check_every = 7, .cache_size = 2});
  std::vector<std::thread> threads;
  for (int t = 0; t < kThreads; ++t) {
    threads.emplace_back([&, t] {
      for (int call = 0; call < kCalls; ++call) {
        const Tensor x = arange(1.0, 5.0 + call % 3, {kFloat64});
        EXPECT_TRUE(has_values(f(x, integers({t, 0})), {2.0 * (2 * (t + 1) + 1)}));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  EXPECT_TRUE(has_values(w.grad(), {kCalls * (3 + 5 + 7 + 9)}));
}

}  // namespace
}  // namespace twingrad
