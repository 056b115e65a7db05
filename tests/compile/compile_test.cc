// What a compiled function returns, when it records, and what it refuses.
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor integers(const std::vector<std::int64_t>& values) { return tensor(values); }

TEST(Compile, RecordsOnceAndReplaysOnOtherValues) {
  int runs = 0;
  const auto f = compile([&](const Tensor& x, const Tensor& y) {
    ++runs;
    return sum(x * y + 1);
  });
  EXPECT_TRUE(has_values(f(tensor({1.0, 2.0}), tensor({3.0, 4.0})), {13}));
  EXPECT_TRUE(has_values(f(tensor({5.0, 6.0}), tensor({-1.0, 2.0})), {9}));
  EXPECT_EQ(runs, 1);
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

TEST(Compile, RecordsAgainForEachNewKindOfArgument) {
  const auto f = compile([](const Tensor& x) { return x + 1; });
  const Tensor x = uniform({2, 3});
  const Values fixed(6, 1.0);
  std::int64_t expected = 0;
  for (const Tensor& other :
       {x, uniform({3, 2}), transpose(uniform({3, 2}), 0, 1), cast(x, kFloat32),
        clone(x).requires_grad_(), from_blob(fixed.data(), {2, 3})}) {
    for (int call = 0; call < 2; ++call) EXPECT_TRUE(is_close(f(other), other + 1));
    EXPECT_EQ(f.stats().recordings, ++expected);
  }
  const NoGradGuard no_grad;
  f(x);
  EXPECT_EQ(f.stats().recordings, expected + 1);
}

TEST(Compile, RecordsAgainForANewSparsePattern) {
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
  EXPECT_EQ(f.stats().recordings, 2);
  EXPECT_TRUE(has_values(y, {20, 3}));
  EXPECT_EQ(gradient.layout(), Layout::kCsr);
  EXPECT_TRUE(has_values(to_dense(gradient), {0, 10, 1, 0}));
}

TEST(Compile, EvictsTheRecordingThatWentUnusedLongest) {
  const auto f = compile([](const Tensor& x) { return -x; }, {.cache_size = 2});
  for (const std::int64_t size : {1, 2, 1, 3, 1}) f(ones({size}));
  EXPECT_EQ(f.stats().recordings, 3);
  EXPECT_EQ(f.stats().cached, 2);
  EXPECT_EQ(f.stats().evictions, 1);
  f(ones({2}));
  EXPECT_EQ(f.stats().recordings, 4);
  EXPECT_FAILS(compile([] {}, {.cache_size = 0}), kInvalidArgument, "compile", "cache_size");
  EXPECT_FAILS(compile([] {}, {.check_every = -1}), kInvalidArgument, "compile", "check_every");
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
  EXPECT_EQ(f.stats().recordings, 1);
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

TEST(Compile, AllocatesNothingButItsResults) {
  const ThreadsGuard one_thread(1);
  const Tensor w = uniform({300, 300}).requires_grad_();
  const auto f = compile([&](const Tensor& x, const Tensor& index) {
    const Tensor h = softmax(tanh(linear(index_select(x, 0, index), w)), 1);
    return grad(sum(cumsum(h * h, 1)), w);
  });
  const Tensor x = uniform({50, 300});
  const Tensor index = randint(50, {200});
  f(x, index);
  const auto allocations = [](const std::function<void()>& action) {
    const std::int64_t before = memory_stats().allocations;
    action();
    return memory_stats().allocations - before;
  };
  const std::int64_t for_one_tensor = allocations([&] { clone(x); });
  EXPECT_EQ(allocations([&] { f(x, index); }), for_one_tensor);
  EXPECT_GT(f.stats().workspace_bytes, 0);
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
    f();
    reset_peak_memory();
    f();
    return memory_stats().peak_bytes - inputs;
  };
  EXPECT_LT(10 * peak_of(compile(step)), peak_of(step));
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

TEST(Compile, RefusesToReadAComputedValueOnTheHost) {
  const Tensor x = tensor({1.0, 0.0});
  const Tensor index = integers({0, 1});
  const auto recording = [&](const std::function<void(const Tensor&, const Tensor&)>& f) {
    compile(f)(x, index);
  };
  using T = const Tensor&;
  EXPECT_FAILS(recording([](T a, T) { sum(a).item<double>(); }), kNotCompilable, "item",
               "read it outside");
  EXPECT_FAILS(recording([&](T, T) { x.to_vector<double>(); }), kNotCompilable, "to_vector");
  EXPECT_FAILS(recording([&](T, T) { amax(index).item<int>(); }), kNotCompilable, "item");
  EXPECT_FAILS(recording([](T, T) { rand({}).item<double>(); }), kNotCompilable, "item");
  EXPECT_FAILS(recording([](T a, T) { a.data<const double>(); }), kNotCompilable, "data");
  EXPECT_FAILS(recording([](T, T) { zeros({1}).data<float>(); }), kNotCompilable, "data",
               "tensor(values)");
  EXPECT_FAILS(recording([](T a, T) { to_string(a); }), kNotCompilable, "printing");
  EXPECT_FAILS(recording([](T a, T) { nonzero(a); }), kNotCompilable, "nonzero", "mask with where");
  EXPECT_FAILS(recording([](T a, T) { to_sparse_coo(a); }), kNotCompilable, "to_sparse_coo");
  EXPECT_FAILS(recording([](T a, T i) { scatter_sum(a, i); }), kNotCompilable, "scatter_sum",
               "dim_size");
  EXPECT_FAILS(recording([](T a, T i) { sparse_coo(unsqueeze(i, 0), a, {2}); }), kNotCompilable,
               "sparse_coo");
  recording([](T, T) { EXPECT_EQ(sum(arange(4) * tensor({1, 1, 1, 2})).item<int>(), 9); });
}

TEST(Compile, RefusesWhatNoReplayCouldRepeat) {
  const Tensor w = variable({1});
  double host = 0;
  EXPECT_FAILS(compile([&] { from_blob(&host, {1}); })(), kNotCompilable, "from_blob");
  EXPECT_FAILS(compile([] { manual_seed(3); })(), kNotCompilable, "compile", "manual_seed");
  EXPECT_FAILS(compile([] {
                 const GeneratorGuard own{Generator(1)};
                 rand({1});
               })(),
               kNotCompilable, "rand", "GeneratorGuard");
  EXPECT_FAILS(compile([] { const AnomalyGuard guard; })(), kNotCompilable, "AnomalyGuard");
  EXPECT_FAILS(compile([&] { grad(sum(exp(w)), w, {.backward = Backward::kBoth}); })(),
               kNotCompilable, "grad", "twins");
  EXPECT_FAILS(compile([&] { SGD({w}).step(); })(), kNotCompilable, "compile",
               "capture it by reference");
}

TEST(Compile, RefusesAKernelOrATapeThatWouldOutliveItsValues) {
  const Tensor w = variable({3});
  const auto with_own_op = [](const Tensor& x) {
    return custom_op("k", {.kernel = [&](const Tensor& y) { return y * x; }})(x);
  };
  EXPECT_FAILS(compile(with_own_op)(ones({1})), kNotCompilable, "compile", "custom kernel");
  const auto with_static_op = compile([](const Tensor& x) {
    static const CustomOp kTwice =
        custom_op("twice", {.kernel = [](const Tensor& y) { return 2 * y; }});
    return kTwice(x);
  });
  EXPECT_TRUE(has_values(with_static_op(ones({1})), {2}));

  const Tensor squared = w * w;
  const Tensor view = reshape(w, {});
  EXPECT_FAILS(compile([&] { sum(squared).backward(); })(), kNotCompilable, "backward",
               "before the call");
  EXPECT_TRUE(has_values(compile([&] { return grad(square(view), w); })(), {6}));
}

TEST(Compile, ARefusedRecordingChangesNothing) {
  const Tensor w = variable({1, 2});
  Adam adam({w});
  const RandomState random = default_generator().state();
  const auto f = compile([&] {
    sum(w * rand({2})).backward();
    adam.step();
    adam.set_lr(5);
    w.detach().mul_(3);
    w.requires_grad_(false);
    sum(w).item<double>();
  });
  EXPECT_FAILS(f(), kNotCompilable, "item");
  EXPECT_TRUE(has_values(w, {1, 2}));
  EXPECT_TRUE(w.requires_grad());
  EXPECT_FALSE(w.grad().defined());
  EXPECT_EQ(adam.lr(), 1e-3);
  EXPECT_TRUE(has_values(adam.state_dict().at("state.0.step"), {0}));
  EXPECT_EQ(default_generator().state(), random);
}

TEST(Compile, SaysThatItsResultsCannotBeDifferentiated) {
  const Tensor w = variable({2});
  const Tensor h = 3 * w;
  const Tensor x = variable({5});
  const Tensor y = compile([&](const Tensor& a) { return sum(a * h); })(x);
  EXPECT_TRUE(y.requires_grad());
  EXPECT_FAILS(y.backward(), kNoGradient, "backward", "compiled function");
  for (const Tensor& input : {x, h, w})
    EXPECT_FAILS(grad(y + sum(input), input), kNoGradient, "grad", "inside it");
  const Tensor other = variable({1});
  EXPECT_TRUE(has_values(grad(y * sum(other), other), {30}));
}

TEST(Compile, RefusesAnArgumentThatIsNoSeparateVariable) {
  const Tensor w = variable({2});
  const auto f = compile([&](const Tensor& a, const Tensor& b) { return grad(sum(a * b * w), a); });
  const Tensor x = variable({3});
  const Tensor y = variable({5});
  EXPECT_TRUE(has_values(f(x, y), {10}));
  EXPECT_FAILS(f(x, x), kNotCompilable, "compile", "another argument");
  EXPECT_FAILS(f(w, y), kNotCompilable, "compile", "captured too");
  EXPECT_FAILS(f(2 * x, y), kNotCompilable, "compile", "result of an op");
  x.register_hook([](const Tensor& g) { return 2 * g; });
  EXPECT_FAILS(f(x, y), kNotCompilable, "compile", "hooks");
}

TEST(Compile, RunsEagerlyInsideAnotherRecordingOrAGuard) {
  const auto inner = compile([](const Tensor& x) { return sqrt(x); });
  const auto outer = compile([&](const Tensor& x) { return grad(sum(inner(x)), x); });
  outer(variable({1}));
  EXPECT_TRUE(has_values(outer(variable({4})), {0.25}));
  EXPECT_EQ(inner.stats().eager_calls, 1);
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
