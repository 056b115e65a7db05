#include <cmath>
#include <set>
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using Layers = std::vector<Tensor>;

Tensor run(const Layers& weights, Tensor h) {
  for (const Tensor& w : weights) h = tanh(linear(h, w));
  return h;
}

// Splits the layers into `parts` checkpoints, each of which is split again `depth - 1` times.
Tensor run_in_parts(const Layers& weights, Tensor h, std::ptrdiff_t parts, int depth) {
  if (depth == 0) return run(weights, h);
  const std::ptrdiff_t size = std::ssize(weights) / parts;
  for (auto first = weights.begin(); first != weights.end(); first += size) {
    h = checkpoint([=, own = Layers(first, first + size)](
                       const Tensor& x) { return run_in_parts(own, x, parts, depth - 1); },
                   h);
  }
  return h;
}

Layers layers(int count, std::int64_t width, DType dtype) {
  Layers weights(count);
  for (Tensor& w : weights)
    w = (randn({width, width}, {.dtype = dtype}) / std::sqrt(width)).requires_grad_();
  return weights;
}

TEST(Checkpoint, CutsThePeakOfAHundredLayersFourfoldWithEqualGradients) {
  const Layers weights = layers(100, 16, kFloat32);
  const Tensor x = randn({4096, 16});
  const auto peak_and_gradients = [&](int depth) {
    const std::int64_t before = memory_stats().allocated_bytes;
    reset_peak_memory();
    const std::vector<Tensor> gradients = grad(sum(run_in_parts(weights, x, 10, depth)), weights);
    return std::pair(memory_stats().peak_bytes - before, stack(gradients));
  };
  const auto [plain_peak, plain] = peak_and_gradients(0);
  const auto [peak, gradients] = peak_and_gradients(1);
  RecordProperty("peak_ratio", std::to_string(static_cast<double>(plain_peak) / peak));
  EXPECT_GE(plain_peak, 4 * peak);
  EXPECT_TRUE(is_close(gradients, plain));
}

TEST(Checkpoint, NestsAtHigherOrderAndLeaksNothing) {
  const std::int64_t before = memory_stats().allocated_bytes;
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const Layers weights = layers(8, 3, kFloat64);
    const Tensor x = uniform({2, 3}).requires_grad_();
    const auto third_order = [&](int depth) {
      const Tensor g = grad(sum(run_in_parts(weights, x, 2, depth)), x, {.create_graph = true});
      return stack(grad(sum(square(grad(sum(square(g)), x, {.create_graph = true}))), weights));
    };
    EXPECT_TRUE(is_close(third_order(3), third_order(0)));
  }
  EXPECT_EQ(memory_stats().allocated_bytes, before);
}

TEST(Checkpoint, ReplaysTheSameDropoutMaskAndLeavesTheStreamAsUsual) {
  const Tensor x = uniform({200}).requires_grad_();
  const auto f = [](const Tensor& t) { return sin(dropout(t)); };
  const auto results = [&](bool checkpointed) {
    manual_seed(5);
    const Tensor y = checkpointed ? checkpoint(f, x) : f(x);
    const Tensor later = rand({3});
    return cat({y, later, grad(sum(y), x), rand({3})});
  };
  EXPECT_TRUE(is_close(results(true), results(false)));
}

// x r has the gradient r, which only a second run of the function can give.
Tensor times_noise(const Tensor& x) { return x * rand({1}, {kFloat64}); }

TEST(Checkpoint, ADrawOnAnotherThreadMeanwhileGetsOtherNumbers) {
  const Tensor x = variable({1});
  std::set<double> between;
  const auto f = [&](const Tensor& t) {
    const Tensor first = times_noise(t);
    std::thread([&] { between.insert(rand({1}, {kFloat64}).item<double>()); }).join();
    return cat({first, checkpoint(times_noise, t)});
  };
  const Tensor y = checkpoint(f, x);
  for (const double drawn : y.to_vector<double>()) between.insert(drawn);
  EXPECT_EQ(between.size(), 3);
  EXPECT_TRUE(is_close(sum(grad(sum(y), x)), sum(y)));
}

TEST(Checkpoint, AFunctionMayReseedOrBringAGeneratorOfItsOwn) {
  const Tensor x = variable({1});
  const Generator own(3);
  const auto compiled = compile([] { return rand({1}, {kFloat64}) + rand({1}, {kFloat64}); });
  const auto f = [&](const Tensor& t) {
    const Tensor first = times_noise(t) * compiled();
    manual_seed(8);
    const Tensor second = times_noise(t);
    const GeneratorGuard guard(own);
    return first + second + times_noise(t);
  };
  const Tensor y = checkpoint(f, x);
  manual_seed(9);
  const RandomState own_before = own.state();
  EXPECT_TRUE(is_close(grad(sum(y), x), y, 1e-15));
  EXPECT_EQ(default_generator().state(), RandomState{.seed = 9});
  EXPECT_EQ(own.state(), own_before);
}

TEST(Checkpoint, TakesSeveralValuesAndAnInnerGradient) {
  const auto force = [](const Tensor& x, const Tensor& index) {
    const Tensor energy = sum(exp(index_select(x, 0, index)) * sum(x));
    return std::pair(energy, grad(energy, x, {.create_graph = true}));
  };
  const CheckReport report = gradcheck(
      [&](const Tensor& x) {
        return checkpoint(force, {x, tensor({2, 0})});
      },
      uniform({3}), {.order = 3});
  EXPECT_TRUE(report.ok()) << report;
}

TEST(Checkpoint, NeverReplaysOnChangedValues) {
  const Tensor x = variable({1});
  const Tensor offset = tensor({2.0});
  const auto f = [=](const Tensor& t) { return sin(t + offset); };
  const Tensor nested = checkpoint([=](const Tensor& t) { return checkpoint(f, exp(t)); }, x);
  const Tensor y = checkpoint(f, x);
  y.backward();
  EXPECT_FAILS(y.backward(), kFreedTape, "backward");
  const Tensor again = checkpoint(f, x);
  offset.add_(1);
  EXPECT_FAILS(again.backward(), kStaleValue, "backward", "checkpoint");
  EXPECT_FAILS(nested.backward(), kStaleValue, "backward", "checkpoint");

  int calls = 0;
  const Tensor fickle =
      checkpoint([&](const Tensor& t) { return ++calls == 1 ? sin(t) : cos(t); }, x);
  EXPECT_FAILS(fickle.backward(), kStaleValue, "backward", "other ops");
}

TEST(Checkpoint, NeverReplaysOnOtherCapturedValues) {
  const Tensor x = variable({1});
  const Tensor flat = tensor({2.0, 3.0});
  Tensor weight = variable({2});
  Tensor constant = slice(flat, 0, 0, 1);
  double number = 2;
  const auto f = [&](const Tensor& t) { return sin(t * weight * (constant + 1) * number); };
  const auto slope_after = [&](const std::function<void()>& change) {
    const Tensor y = checkpoint(f, x);
    change();
    return grad(y, x);
  };
  EXPECT_TRUE(has_values(slope_after([&] { weight = variable({2}); }), {12 * std::cos(12)}, 1e-14));
  EXPECT_FAILS(slope_after([&] { weight = variable({5}); }), kStaleValue, "grad", "by value");
  EXPECT_FAILS(slope_after([&] { constant = slice(flat, 0, 1, 2); }), kStaleValue, "grad", "add");
  EXPECT_FAILS(slope_after([&] { number = 3; }), kStaleValue, "grad", "by value");
}

TEST(Checkpoint, InsideAFunctionalCallNeedsACopyOfTheModule) {
  struct Block : Module {
    Tensor operator()(const Tensor& x) const {
      if (copies) return checkpoint([own = inner](const Tensor& h) { return sin(own(h)); }, x);
      return checkpoint([this](const Tensor& h) { return sin(inner(h)); }, x);
    }
    void list(Members& members) override { members("inner", inner); }

    Linear inner{1, 1, {.bias = false}};
    bool copies = false;
  } block;
  const Tensor w = tensor({{3.0F}}).requires_grad_();
  const auto slope = [&] { return grad(sum(functional_call(block, {w}, tensor({2.0F}))), w); };
  EXPECT_FAILS(slope(), kStaleValue, "grad", "by value");
  block.copies = true;
  EXPECT_TRUE(has_values(slope(), {2 * std::cos(6)}, 1e-6));
}

TEST(Checkpoint, NestsAroundTensorsThatTheFunctionFillsItself) {
  const auto f = [](Tensor h) {
    for (int i = 0; i < 20; ++i) {
      double on_stack = 0;
      h = h + from_blob(&on_stack, {1}).to(h.device()) + exp(tensor({0.0})) * tensor({0.5});
    }
    return sin(h);
  };
  const Tensor x = variable({1});
  const Tensor y = checkpoint([=](const Tensor& t) { return checkpoint(f, 2 * t); }, x);
  EXPECT_TRUE(has_values(grad(y, x), {2 * std::cos(12)}, 1e-14));
}

TEST(Checkpoint, LeavesTheVerifierItsPrecision) {
  const auto f = [](const Tensor& x) { return checkpoint(sin, exp(x)); };
  EXPECT_EQ(gradcheck(f, uniform({3})).difference_dtype, kFloat64);
}

}  // namespace
}  // namespace twingrad
