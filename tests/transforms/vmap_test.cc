// `vmap` means the loop, so the loop is what these tests expect.
#include <thread>

#include "tests/support/support.h"
#include "twingrad/autograd/graph/batching.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/verify/check_op.h"
#include "twingrad/verify/samples/sample.h"

namespace twingrad {
namespace {

using Unary = std::function<Tensor(const Tensor&)>;

Tensor looped(const Unary& f, const Tensor& xs) {
  std::vector<Tensor> rows;
  for (std::int64_t k = 0; k < xs.size(0); ++k) rows.push_back(f(select(xs, 0, k)));
  return stack(rows);
}

Tensor slope(const Tensor& y, const Tensor& x) {
  return grad(sum(sin(y)), x, {.create_graph = true});
}

testing::AssertionResult maps_like_the_loop(const Unary& f, const Tensor& xs) {
  return is_close(vmap(f, xs), looped(f, xs), 1e-13, 1e-13);
}

TEST(Vmap, MapsAnyDimAndSharesOtherInputsToSecondOrder) {
  const Tensor index = tensor({2, 0, 2, 1});
  const Tensor edges = tensor({{0, 0, 1, 2}, {0, 2, 1, 0}});
  const auto f = [&](const Tensor& x, const Tensor& shared) {
    const Tensor pooled = scatter_mul(cumprod(x, 0), index, {.dim_size = 3});
    return matmul(softmax(sparse_coo(edges, x, {3, 3}), 1), pooled) / shared;
  };
  const Tensor xs = uniform({4, 5}).requires_grad_();
  const Tensor shared = uniform({3}, kFloat64, 1, 2).requires_grad_();
  const Tensor batched = vmap(f, {xs, shared}, {.in_dims = {-1, std::nullopt}})[0];
  const Tensor expected =
      looped([&](const Tensor& x) { return f(x, shared); }, transpose(xs, 0, 1));
  EXPECT_TRUE(is_close(batched, expected, 1e-13, 1e-13));
  EXPECT_TRUE(is_close(slope(slope(batched, xs), shared), slope(slope(expected, xs), shared), 1e-12,
                       1e-12));
}

TEST(Vmap, GivesEachSampleGroupsOfItsOwn) {
  const Tensor xs = uniform({3, 4, 2}).requires_grad_();
  const Tensor indices = tensor({{2, 0, 2, 0}, {1, 1, 1, 1}, {0, 2, 1, 0}});
  const Tensor pointers = tensor({{0, 1, 4}, {1, 1, 3}, {2, 4, 4}});
  const auto f = [](const Tensor& x, const Tensor& index, const Tensor& indptr) {
    const ScatterOptions options{.dim = 0, .dim_size = 3};
    const auto [peaks, rows] = scatter_max(x, index, options);
    return cat({scatter_sum(x, index, options), peaks + rows, scatter_mul(x, index, options),
                scatter_softmax(x, index, {.dim = 0, .dim_size = 3}), segment_mean_csr(x, indptr),
                segment_min_csr(x, indptr).values});
  };
  std::vector<Tensor> rows(3);
  for (int k = 0; k < 3; ++k)
    rows[k] = f(select(xs, 0, k), select(indices, 0, k), select(pointers, 0, k));
  const Tensor found = vmap(f, {xs, indices, pointers})[0];
  EXPECT_TRUE(is_close(found, stack(rows), 1e-14));
  EXPECT_TRUE(is_close(grad(sum(square(found)), xs), grad(sum(square(stack(rows))), xs), 1e-13));
  EXPECT_FAILS(vmap(f, {xs, where(indices == 1, 3, indices), pointers}), kIndex, "vmap",
               "index[1, 0] is 3");
}

TEST(Vmap, LoopsOverNoOpButThoseThatTheTableMarks) {
  struct Watch : detail::Observer {
    void observe(const detail::Call& call) override {
      ++ops;
      may_loop = may_loop || detail::may_loop(call.op);
    }
    int ops = 0;
    bool may_loop = false;
  };
  for (const detail::Op& op : detail::op_table()) {
    if (!detail::has_samples_in(op, kFloat64)) continue;
    for (const detail::List& sample : detail::samples_for(op, kFloat64, 0)) {
      const std::vector<Value> inputs = detail::Argument(sample).tensors();
      const auto with_gradients = [&](const std::vector<Tensor>& stored) {
        const std::vector<Value> values = detail::storing(inputs, stored);
        auto next = values.begin();
        const auto arguments = detail::Argument(sample).with_tensors(next);
        std::vector<Tensor> results =
            detail::stored_in(invoke(op, *arguments.get<detail::List>()).tensors());
        std::erase_if(results, [](const Tensor& y) { return !y.defined(); });
        for (const Tensor& g : detail::pull_back(results, stored, results, true)) {
          if (g.defined()) results.push_back(g);
        }
        return results;
      };
      const auto ops_for = [&](std::size_t size) {
        std::vector<Tensor> batches;
        for (const Tensor& x : detail::stored_in(inputs))
          batches.push_back(stack(std::vector(size, x)).requires_grad_(detail::can_vary(x)));
        Watch watch;
        vmap(with_gradients, batches);
        return watch.may_loop ? 0 : watch.ops;
      };
      const auto is_scalar = [](const Value& x) { return x.stored().dim() == 0; };
      if (inputs.empty() || is_scalar(inputs[0])) continue;
      try {
        EXPECT_EQ(ops_for(2), ops_for(3)) << op.name;
      } catch (const Error& error) {
        EXPECT_EQ(error.code(), ErrorCode::kNotCompilable) << error.what();
      }
    }
  }
}

TEST(Vmap, GivesNoMatrixToAKernelForAnEmptyBatch) {
  EXPECT_EQ(vmap(inv, zeros({0, 2, 2})).shape(), Shape({0, 2, 2}));
}

TEST(Vmap, PassesNoGradientThroughContiguousUnderAGuard) {
  const auto f = [](const Tensor& x) {
    const Tensor constant = [&] {
      const NoGradGuard no_grad;
      return contiguous(x);
    }();
    return x * constant;
  };
  const Tensor xs = uniform({3, 2}).requires_grad_();
  EXPECT_TRUE(is_close(grad(sum(vmap(f, xs, {.in_dims = {1}})), xs), xs));
  EXPECT_TRUE(is_close(grad(sum(f(xs)), xs), xs));
}

TEST(Vmap, GivesEachSampleItsGradientForACapturedWeight) {
  const Tensor w = variable({1, 2});
  const Tensor xs = tensor({{1.0, 0.0}, {3.0, 1.0}});
  const Tensor gradients = vmap([&](const Tensor& x) { return grad(square(sum(w * x)), w); }, xs);
  EXPECT_TRUE(has_values(gradients, {2, 0, 30, 10}));
  EXPECT_FALSE(gradients.requires_grad());
  EXPECT_FALSE(w.grad().defined());
}

TEST(Vmap, NestsWithItselfAndTheOtherTransforms) {
  const Tensor w = uniform({3, 3}).requires_grad_();
  const auto energy = [&](const Tensor& x) { return sum(tanh(matmul(w, x))) + square(norm(x)); };
  // One sample of each row is 0, where `norm` has its kink.
  const Tensor xs = uniform({2, 4, 3}) * unsqueeze(arange(4) != 1, 1);
  for (const Unary& f :
       std::vector<Unary>{energy, [&](const Tensor& x) { return hessian(energy, x); },
                          [&](const Tensor& x) { return jvp(energy, x, x).derivative; },
                          [&](const Tensor& x) { return checkpoint(energy, x); }}) {
    const Tensor batched = vmap([&](const Tensor& row) { return vmap(f, row); }, xs);
    const Tensor expected = looped([&](const Tensor& row) { return looped(f, row); }, xs);
    EXPECT_TRUE(is_close(batched, expected, 1e-13, 1e-13));
    EXPECT_TRUE(is_close(slope(batched, w), slope(expected, w), 1e-12, 1e-12));
  }
  const auto all_pairs = [&](const Tensor& a) {
    return vmap([&](const Tensor& b) { return a * b; }, tensor({1.0, 10.0}));
  };
  EXPECT_TRUE(has_values(vmap(all_pairs, tensor({2.0, 3.0})), {2, 20, 3, 30}));
}

TEST(Vmap, StopsDerivativesWhereTheFunctionDoes) {
  const Tensor xs = variable({2, 3});
  const auto f = [](const Tensor& x) {
    const Tensor cube = [&] {
      const NoGradGuard no_grad;
      return x * x * x;
    }();
    return x * detach(x) + cube;
  };
  EXPECT_TRUE(has_values(grad(sum(vmap(f, xs)), xs), {2, 3}));
}

TEST(Vmap, TakesAnIndexForEachSampleAndChecksIt) {
  const Tensor table = variable({10, 20, 30});
  const auto look_up = [&](const Tensor& i) { return index_select(table, 0, i); };
  EXPECT_TRUE(has_values(vmap(look_up, tensor({{2, 0}, {1, 1}})), {30, 10, 20, 20}));
  EXPECT_TRUE(has_values(
      vmap([&](const Tensor& i) { return grad(sum(look_up(i)), table); }, tensor({{2, 0}, {1, 1}})),
      {1, 0, 1, 0, 2, 0}));
  EXPECT_FAILS(vmap(look_up, tensor({{2, 0}, {1, 3}})), kIndex, "vmap", "3");
}

TEST(Vmap, DrawsForEachSampleAndDifferentiatesThroughTheSameDraws) {
  const auto f = [](const Tensor& x) {
    const auto [y, dx] =
        value_and_grad([](const Tensor& t) { return sum(t * rand({}, {kFloat64})); }, x);
    return std::pair(y, dx);
  };
  const std::vector<Tensor> results = vmap(f, {ones({50}, {kFloat64})});
  EXPECT_EQ(unique(results[0]).numel(), 50);
  EXPECT_TRUE(is_close(results[0], results[1]));
}

TEST(Vmap, LetsACustomKernelDrawForEachSampleAndOtherwiseLeavesTheStreamAlone) {
  const CustomOp noisy =
      custom_op("noisy", {.kernel = [](const Tensor& x) { return x + rand({}); }});
  EXPECT_EQ(unique(vmap([&](const Tensor& x) { return x + noisy(zeros({})); }, zeros({5}))).numel(),
            5);
  const RandomState before = default_generator().state();
  vmap(sin, ones({2}));
  EXPECT_EQ(default_generator().state(), before);
}

TEST(Vmap, WritesInPlaceToWhatTheFunctionMade) {
  const auto f = [](const Tensor& x) {
    Tensor out = tensor({1.0, 2.0, 3.0});
    const Tensor before = out * x;
    const Tensor tail = slice(out, 0, 1, 3);
    out *= 2;
    select(out, 0, 1).copy_(sum(x));
    out += x;
    slice(out, 0, 0, 3, {2}).fill_(7);
    Tensor copy = x * 1;
    copy.zero_();
    return cat({before, tail, out, copy});
  };
  EXPECT_TRUE(maps_like_the_loop(f, uniform({4, 3})));
}

TEST(Vmap, GivesEachSampleOfACustomOpItsOwnState) {
  const CustomOp cube = custom_op(
      "cube", {.kernel =
                   [](CustomCall& call) {
                     const auto x = call.input(0).item<double>();
                     call.save(3 * x * x);
                     return tensor(x * x * x);
                   },
               .backward = [](CustomCall& call) { return call.grad() * call.saved<double>(); }});
  const Tensor xs = variable({1, 2, 3});
  EXPECT_TRUE(has_values(grad(sum(vmap(cube, xs)), xs), {3, 12, 27}));
  EXPECT_TRUE(has_values(vmap([&](const Tensor& x) { return grad(cube(x), x); }, xs), {3, 12, 27}));
}

TEST(Vmap, ReturnsTensorsOfItsOwnEvenForAnEmptyBatch) {
  const Tensor xs = tensor({1.0, 2.0});
  const Tensor shared = tensor(5.0);
  const std::vector<Tensor> results =
      vmap([&](const Tensor& x) { return std::pair(x, shared); }, {xs});
  for (const Tensor& y : results) y.add_(1);
  EXPECT_TRUE(has_values(cat({xs, results[0], results[1]}), {1, 2, 2, 3, 6, 6}));
  EXPECT_EQ(vmap([](const Tensor& x) { return sum(x, 0); }, zeros({0, 2, 3})).shape(),
            (Shape{0, 3}));
}

TEST(Vmap, RunsInsideACompiledFunction) {
  const Tensor w = uniform({3}).requires_grad_();
  const auto gradient = [&](const Tensor& x) { return grad(sum(tanh(w * x)), w); };
  auto compiled = compile([&](const Tensor& xs) { return vmap(gradient, xs); });
  for (int call = 0; call < 3; ++call) {
    const Tensor xs = uniform({4, 3});
    EXPECT_TRUE(is_close(compiled(xs), looped(gradient, xs), 1e-13, 1e-13));
  }
}

TEST(Vmap, RefusesWhatOneRunCannotStandFor) {
  const Tensor xs = tensor({1.0, -2.0});
  const Tensor w = variable({1});
  const Tensor total = tensor(0.0);
  std::vector<Tensor> kept;
  const std::vector<std::pair<Unary, const char*>> cases = {
      {[](const Tensor& x) { return x.item<double>() > 0 ? x : -x; }, "branch with where"},
      {[](const Tensor& x) { return x * rand({}).item<double>(); }, "branch with where"},
      {[](const Tensor& x) { return nonzero(reshape(x, {1})); }, "use a loop"},
      {[](const Tensor& x) {
         return vmap([&](const Tensor& y) { return y * x.item<double>(); }, ones({2}));
       },
       "on the host"},
      {[&](const Tensor& x) { return total.add_(x); }, "only to tensors that it made"},
      {[](const Tensor& x) { return x.mul_(2); }, "only to tensors that it made"},
      {[&](const Tensor& x) {
         sum(w * x).backward();
         return x;
       },
       "with grad or value_and_grad"},
      {[&](const Tensor& x) {
         Tensor y = w * x;
         y.register_hook([](const Tensor& g) { return 2 * g; });
         return y;
       },
       "hook outside"},
      {[&](const Tensor& x) { return kept.emplace_back(2 * x); }, "left a tensor behind"},
      {[](const Tensor& x) {
         Tensor y;
         std::thread([&] { y = 2 * x; }).join();
         return y;
       },
       "another thread"},
      {[](const Tensor& x) {
         manual_seed(1);
         return x + rand({});
       },
       "seed the generator"},
      {[](const Tensor& x) {
         const GeneratorGuard own{Generator(5)};
         return x + rand({});
       },
       "seed the generator"}};
  for (const auto& one : cases) {
    manual_seed(1);
    EXPECT_THAT([&] { vmap(one.first, xs); },
                testing::ThrowsMessage<Error>(
                    testing::AllOf(testing::HasSubstr("vmap"), testing::HasSubstr(one.second))));
  }
  EXPECT_TRUE(has_values(total, {0}));
  EXPECT_FALSE(w.grad().defined());

  EXPECT_FAILS(vmap([&](const Tensor& x) { return grad(sum(x * w), w); }, xs * w), kNotCompilable,
               "vmap", "detach the argument");
  EXPECT_FAILS(vmap(mul, {xs, ones({3})}), kShape, "vmap", "input 1 has 3");
  EXPECT_FAILS(vmap(sin, tensor(1.0)), kIndex, "vmap");
}

TEST(Jacobian, TakesManyRowsInChunksAndStaysDifferentiable) {
  const Tensor w = variable({0.5});
  const Tensor x = uniform({1500});
  const Tensor j = jacobian([&](const Tensor& t) { return cumsum(sin(w * t), 0); }, x);
  const Tensor expected = tril(broadcast_to(w * cos(w * x), {1500, 1500}));
  EXPECT_TRUE(is_close(j, expected, 1e-13, 1e-13));
  EXPECT_TRUE(is_close(slope(j, w), slope(expected, w), 1e-10));
}

TEST(Jacobian, ShowsAHookEachRow) {
  int rows = 0;
  const auto f = [&](const Tensor& x) {
    Tensor y = x * x;
    y.register_hook([&](const Tensor& g) { return g * ++rows; });
    return y;
  };
  EXPECT_TRUE(has_values(jacobian(f, tensor({1.0, 3.0})), {2, 0, 0, 12}));
}

TEST(Graph, IsADifferentiableFunctionThatRunsNoneOfItsCode) {
  int calls = 0;
  const auto f = [&](const Tensor& a, const Tensor& b) {
    ++calls;
    return a * a * a / b.detach();
  };
  const Graph graph(f, {ones({2}, {kFloat64}), ones({2}, {kFloat64})});
  const Tensor x = variable({2, 3});
  const Tensor first = grad(sum(graph({x, x})[0]), x, {.create_graph = true});
  EXPECT_TRUE(has_values(grad(sum(first), x), {6, 6}, 1e-14));
  EXPECT_EQ(calls, 1);
  EXPECT_TRUE(has_values(vmap(
                             [&](const Tensor& t) {
                               return graph({t, t})[0];
                             },
                             tensor({{1.0, 2.0}, {3.0, 4.0}})),
                         {1, 4, 9, 16}));
  EXPECT_FAILS(graph({x, ones({3}, {kFloat64})}), kShape, "Graph", "argument 1");
}

TEST(Graph, ReadsCapturedTensorsAndDrawsAfresh) {
  const Tensor w = tensor({1.0, 2.0});
  const Graph graph([&](const Tensor& x) { return std::pair(x * (2 * w), rand({})); }, {w});
  w.add_(10);
  const Tensor x = tensor({1.0, -1.0});
  EXPECT_TRUE(has_values(graph({x})[0], {22, -24}));
  EXPECT_NE(graph({x})[1].item<double>(), graph({x})[1].item<double>());
}

TEST(Graph, ACallWithoutATapeTakesAnyArgumentsAndChecksThem) {
  const Tensor w = tensor({1.0, 2.0});
  const auto f = [&](const Tensor& a, const Tensor& b, const Tensor& index) {
    return std::vector{index_select(a, 0, index) * w + slice(b, 0, 1, 3), a, reshape(-b, {3, 1}),
                       ones({2})};
  };
  const Tensor x = tensor({1.0, 10.0, 100.0});
  const Graph graph(f, {x, x, tensor({0, 0})});
  for (const Tensor& other : {x, flip(x, 0), slice(uniform({9}), 0, 2, 8, {.step = 2})}) {
    const std::vector<Tensor> found = graph({x, other, tensor({2, 1})});
    const std::vector<Tensor> expected = f(x, other, tensor({2, 1}));
    for (std::size_t k = 0; k < found.size(); ++k) {
      EXPECT_TRUE(is_close(found[k], expected[k]));
      found[k].zero_();
    }
    w.add_(1);
    EXPECT_FAILS(graph({x, other, tensor({3, 1})}), kIndex, "Graph", "is 3");
  }
  w.requires_grad_();
  EXPECT_TRUE(has_values(grad(sum(graph({x, x, tensor({2, 1})})[0]), w), {100, 10}));
}

TEST(Graph, NeedsNoMemoryForItsIntermediates) {
  const Tensor x = ones({1 << 18});
  const Graph graph([](const Tensor& v) { return sum(sin(v) * cos(v) + v); }, {x});
  graph({x});
  reset_peak_memory();
  const std::int64_t before = memory_stats().allocated_bytes;
  EXPECT_TRUE(has_values(graph({x})[0], {(std::sin(1) * std::cos(1) + 1) * (1 << 18)}, 1e-6));
  EXPECT_LT(memory_stats().peak_bytes - before, x.numel());
}

TEST(Graph, RefusesWhatALaterCallWouldGetWrong) {
  const Tensor w = variable({1, 2});
  const Tensor index = tensor({{0, 1}, {0, 1}});
  const Tensor x = tensor({3.0, 4.0});
  EXPECT_FAILS(Graph(
                   [&](const Tensor& t) {
                     return matmul(sparse_coo(index, w, {2, 2}), t);
                   },
                   {x}),
               kNotCompilable, "sparse_coo", "captured tensor");
  EXPECT_FAILS(Graph([&](const Tensor& t) { return t * sum(w).item<double>(); }, {x}),
               kNotCompilable, "item", "captured tensor");

  const Graph for_weight([&](const Tensor& t) { return grad(sum(t * w), w); }, {x});
  EXPECT_TRUE(has_values(for_weight({x})[0], {3, 4}));
  EXPECT_FAILS(for_weight({w * w}), kNotCompilable, "Graph", "detach the argument");
  const Graph for_first([](const Tensor& a, const Tensor& b) { return grad(sum(a * b), a); },
                        {x, x});
  EXPECT_TRUE(has_values(for_first({w, x})[0], {3, 4}));
  EXPECT_FAILS(for_first({w, w}), kNotCompilable, "Graph", "detach the argument");
}

TEST(Graph, PrintsTheOpsThatItsResultsNeed) {
  const auto f = [](const Tensor& x) {
    exp(x);
    return sum(2 * sin(x), 1);
  };
  EXPECT_EQ(to_string(Graph(f, {ones({2, 3})})),
            "graph(v0: float32[2, 3])\n"
            "  v1: float32[2, 3] = sin(v0)\n"
            "  v2: float32[2, 3] = mul(2, v1)\n"
            "  v3: float32[2] = sum(v2, dims=[1])\n"
            "  return v3\n");
}

}  // namespace
}  // namespace twingrad
