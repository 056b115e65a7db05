#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(Hooks, SeeTheWholeGradientAndMayReplaceIt) {
  const Tensor x = variable({1, 2});
  const Tensor h = x * 3;
  Tensor seen;
  h.register_hook([&](const Tensor& g) { seen = g; });
  const HookHandle doubling = register_hook(h, [](const Tensor& g) { return g * 2; });
  x.register_hook([](const Tensor& g) { return g + 100; });
  const Tensor y = sum(h + h * h);
  y.backward({.retain_graph = true});
  EXPECT_TRUE(has_values(cat({seen, x.grad()}), {7, 13, 142, 178}));
  doubling.remove();
  EXPECT_TRUE(has_values(grad(y, x), {121, 139}));
}

TEST(Hooks, TakeNoPartInForwardMode) {
  const auto f = [](const Tensor& x) {
    Tensor y = x * x;
    y.register_hook([](const Tensor& g) { return g.detach(); });
    return y;
  };
  EXPECT_TRUE(has_values(jvp(f, tensor({1.0, 2.0}), ones({2})).derivative, {2, 4}));
}

TEST(Hooks, ABadResultIsAnErrorThatAccumulatesNothing) {
  const Tensor x = variable({1, 2});
  const Tensor other = variable({1});
  x.register_hook([](const Tensor& g) { return sum(g); });
  EXPECT_FAILS(sum(x * other).backward(), kShape, "backward", "hook");
  EXPECT_FALSE(x.grad().defined() || other.grad().defined());
  EXPECT_FAILS(ones({1}).register_hook([](const Tensor&) {}), kNoGradient, "register_hook");
}

TEST(AnomalyGuard, NamesTheFirstOpThatMakesANan) {
  const Tensor x = variable({4, 0});
  const Tensor given = tensor({kNan, -1.0});
  const AnomalyGuard guard;
  EXPECT_FAILS(log(given), kAnomaly, "log", "at [1] from (-1)");
  EXPECT_FAILS(softmax(full({2}, -kInf), 0), kAnomaly, "softmax", "made a NaN");
  EXPECT_TRUE(has_values(sum(given + 1), {kNan}));
  EXPECT_TRUE(has_values(grad(sum(logaddexp(x - kInf, -kInf)), x), {0, 0}));
  for (const Backward path : kPaths) {
    const Tensor y = sum(where(x > 0, x, 0) + sqrt(x) - sqrt(x));
    EXPECT_FAILS(y.backward({.backward = path}), kAnomaly, "backward", "backward pass");
  }
  EXPECT_FALSE(x.grad().defined());
}

}  // namespace
}  // namespace twingrad
