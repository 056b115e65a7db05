// `scan` against the loop that it stands for.
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using Tensors = std::vector<Tensor>;

Tensors unrolled(const Function& step, Tensor h, const Tensor& xs, bool reverse = false) {
  Tensors outputs(xs.size(0));
  for (std::int64_t k = 0; k < xs.size(0); ++k) {
    const std::int64_t at = reverse ? xs.size(0) - 1 - k : k;
    const Tensors both = step({h, xs[at]});
    h = both[0];
    outputs[at] = both[1];
  }
  return {h, stack(outputs)};
}

// The value, and the first and second derivatives of a loss on it, in one vector.
Tensor with_derivatives(const Tensors& outputs, const Tensors& inputs) {
  Tensors all = outputs;
  Tensors level = outputs;
  for (int order = 0; order < 2; ++order) {
    Tensor loss = tensor(0.0);
    for (const Tensor& y : level) loss = loss + sum(sin(y));
    level = grad(loss, inputs, {.create_graph = true, .allow_unused = true});
    all.insert(all.end(), level.begin(), level.end());
  }
  return parameters_to_vector(all);
}

// Width 2 takes the scalar path, and width 20 the tiles.
class ScanOfWidth : public testing::TestWithParam<std::int64_t> {
 protected:
  static Function step_with(const Tensor& w) {
    return [w](const Tensor& h, const Tensor& x) {
      const Tensor next = tanh(matmul(transpose(w, 0, 1), roll(h, 1, 0)) + x) - mean(h) * w[{0, 0}];
      return std::pair(next, stack({sum(next * x), h[0]}));
    };
  }

  const Tensor w = (uniform({GetParam(), GetParam()}) / GetParam()).requires_grad_();
  const Tensor h0 = uniform({GetParam()}).requires_grad_();
  const Tensor xs = uniform({7, GetParam()}).requires_grad_();
};

TEST_P(ScanOfWidth, EqualsTheUnrolledLoopWithEveryOption) {
  for (const bool reverse : {false, true}) {
    const Tensor expected = with_derivatives(unrolled(step_with(w), h0, xs, reverse), {w, h0, xs});
    for (const Backward path : kPaths) {
      for (const bool checkpoint : {false, true}) {
        const BackwardGuard guard(path);
        const auto [last, ys] = scan(step_with(w), h0, xs, {{}, reverse, checkpoint});
        EXPECT_TRUE(is_close(with_derivatives({last, ys}, {w, h0, xs}), expected, 1e-11, 1e-12));
      }
    }
  }
}

TEST_P(ScanOfWidth, PassesTheVerifierToThirdOrderAndUnderTheTransforms) {
  const auto f = [](const Tensor& weight, const Tensor& h, const Tensor& slices) {
    const auto [last, ys] = scan(step_with(weight), h, slices);
    return std::pair(last, ys);
  };
  const CheckReport report = gradcheck(f, {w, h0, xs}, {.order = 3, .transforms = true});
  EXPECT_TRUE(report.ok()) << report;
}

TEST_P(ScanOfWidth, RunsInsideCompileAndGraph) {
  const auto slope = [&](const Tensor& h) {
    return value_and_grad([&](const Tensor& v) { return sum(scan(step_with(v), h, xs).outputs); },
                          w)
        .derivative;
  };
  const Graph graph(slope, {h0});
  const auto compiled = compile(slope);
  for (int call = 0; call < 2; ++call) {
    const Tensor h = uniform(h0.shape());
    const Tensor expected = grad(sum(unrolled(step_with(w), h, xs)[1]), w);
    EXPECT_TRUE(is_close(graph({h})[0], expected, 1e-12, 1e-13));
    EXPECT_TRUE(is_close(compiled(h), expected, 1e-12, 1e-13));
    w.detach().mul_(0.5);
  }
}

INSTANTIATE_TEST_SUITE_P(TinyAndNot, ScanOfWidth, testing::Values(2, 20));

TEST(Scan, CarriesListsAndIntegersAndNests) {
  const Tensor rate = variable({2});
  const Tensor table = variable({1, 10, 100});
  const auto step = [&](const Tensor& h, const Tensor& i) {
    const Tensor grown = scan([&](const Tensor& g) { return g * rate; }, h, {.length = 2}).last;
    return Tensors{grown + table[i], i + 1, i, table};
  };
  const auto [last, outputs] = scan(step, {zeros({1}, {kFloat64}), tensor(0)}, {}, {.length = 3});
  EXPECT_TRUE(has_values(last[0], {156}));
  EXPECT_TRUE(has_values(cat({flatten(last[1]), outputs[0]}), {3, 0, 1, 2}));
  EXPECT_EQ(outputs[1].shape(), Shape({3, 3}));
  EXPECT_TRUE(has_values(cat(grad(last[0], {rate, table})), {72, 16, 4, 1}));
}

TEST(Scan, TakesForcesFromAnEnergyInEachStep) {
  const Tensor k = variable({4});
  const auto energy = [&](const Tensor& q) { return sum(k * square(q)) / 2; };
  const auto step = [&](const Tensor& q) {
    return q - 0.125 * value_and_grad(energy, q).derivative;
  };
  const Tensor q = scan(step, tensor({8.0}), {.length = 3}).last;
  EXPECT_TRUE(has_values(cat({q, grad(q, k)}), {1, -0.75}));
}

TEST(Scan, DrawsAfreshInEachStepAndItsGradientSeesTheSameDraws) {
  for (const bool checkpoint : {false, true}) {
    const Tensor scale = variable({3});
    const auto step = [&](const Tensor& h) {
      const Tensor noise = randn({1}, {kFloat64});
      return std::pair(h + scale * noise, noise);
    };
    const auto [last, noise] = scan(step, tensor({0.0}), {.length = 50, .checkpoint = checkpoint});
    EXPECT_EQ(unique(noise).numel(), 50);
    EXPECT_TRUE(is_close(grad(last, scale), sum(noise, 0), 1e-13, 1e-13));
  }
}

TEST(Scan, SeesWhatItCapturesAnewInEachCall) {
  Tensor factor = tensor(2.0);
  double shift = 0;
  const auto step = [&](const Tensor& h) { return h * factor + shift; };
  const auto last = [&] { return scan(step, tensor(1.0), {.length = 2}).last; };
  EXPECT_TRUE(has_values(last(), {4}));
  factor = tensor(3.0);
  EXPECT_TRUE(has_values(last(), {9}));
  shift = 0.5;
  EXPECT_TRUE(has_values(last(), {11}));
}

TEST(Scan, RefusesAStepThatChangesFromRunToRun) {
  double t = 2;
  const auto timed = [&](const Tensor& h) { return h + (t += 0.5); };
  EXPECT_FAILS(scan(timed, ones({1}), {.length = 3}), kNotCompilable, "scan", "C++ variable");
  const auto through_a_tensor = [&](const Tensor& h) { return h + sin(tensor(t += 0.5)); };
  EXPECT_FAILS(scan(through_a_tensor, ones({1}), {.length = 3}), kNotCompilable, "scan",
               "C++ variable");
  const auto branching = [](const Tensor& h) { return h.item<double>() > 0 ? -h : h; };
  EXPECT_FAILS(scan(branching, ones({1}), {.length = 3}), kNotCompilable, "item", "scan");
}

TEST(Scan, RefusesShapesThatDoNotFit) {
  const auto step = [](const Tensor& h, const Tensor& x) { return h + x; };
  EXPECT_FAILS(scan(step, ones({1}), ones({4, 2})), kShape, "scan",
               "float32[1], but the step makes it float32[2]");
  EXPECT_FAILS(scan(step, ones({1}), ones({4}), {.length = 3}), kShape, "scan", "3 steps");
  EXPECT_FAILS(scan(neg, ones({1}), LoopOptions()), kInvalidArgument, "scan", "length");
  const auto outside = [](const Tensor& h, const Tensor& i) { return h + h[i]; };
  EXPECT_FAILS(scan(outside, ones({2}), tensor({0, 1, 2})), kIndex, "scan", "2");
}

TEST(Scan, OfNoStepsGivesTheFirstState) {
  const auto step = [](const Tensor& h, const Tensor& x) { return std::pair(h + x, h); };
  const auto [last, ys] = scan(step, ones({2}), ones({0, 2}));
  EXPECT_TRUE(has_values(last, {1, 1}));
  EXPECT_EQ(ys.shape(), Shape({0, 2}));
}

TEST(Scan, RunsACustomKernelAndItsBackwardInEachStep) {
  const CustomOp twice = custom_op(
      "twice",
      {.kernel = [](const Tensor& x) { return tensor({2 * x.item<double>()}); },
       .backward = [](CustomCall& call) { return tensor({2 * call.grad().item<double>()}); }});
  const Tensor h0 = variable({1});
  const Tensor last = scan([&](const Tensor& h) { return twice(h); }, h0, {.length = 5}).last;
  EXPECT_TRUE(has_values(cat({last, grad(last, h0)}), {32, 32}));
}

TEST(Scan, CheckpointsCutTheMemoryToTheRootOfTheLength) {
  const Tensor h0 = uniform({1000}).requires_grad_();
  reset_peak_memory();
  const std::int64_t before = memory_stats().peak_bytes;
  grad(sum(scan(sin, h0, {.length = 2500, .checkpoint = true}).last), h0);
  EXPECT_LT(memory_stats().peak_bytes - before, 5 * 50 * 1000 * 8);
}

TEST(Scan, ServesAnyNumberOfThreads) {
  const auto work = [](double start) {
    for (int call = 0; call < 50; ++call) {
      const Tensor h0 = variable({start});
      const Tensor last = scan(square, h0, {.length = 2}).last;
      EXPECT_TRUE(has_values(grad(last, h0), {4 * start * start * start}));
    }
  };
  const std::jthread other(work, 2);
  work(3);
}

}  // namespace
}  // namespace twingrad
