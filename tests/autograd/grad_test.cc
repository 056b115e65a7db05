#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(Grad, NestsToAnyOrderOnEveryPath) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const auto all = derivatives([](const Tensor& x) { return 1 / x; }, variable({2}), 6);
    EXPECT_TRUE(has_values(cat(all), {-0.25, 0.25, -0.375, 0.75, -1.875, 5.625}, 1e-14));
  }
}

TEST(Grad, TakesSeveralOutputsAndInnerOrRepeatedInputs) {
  const Tensor x = variable({1, 2});
  const Tensor h = x * x;
  const std::vector<Tensor> g =
      grad({sum(3 * h), h, x}, {h, x, h}, {.grad_outputs = {Tensor(), tensor({1, 10}), ones({2})}});
  EXPECT_TRUE(has_values(cat(g), {4, 13, 9, 53, 4, 13}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Grad, RestoresTheShapeAndDTypeOfEachInput) {
  const Tensor column = ones({2, 1}, {.dtype = kFloat16, .requires_grad = true});
  const Tensor row = variable({1, 2, 3});
  const std::vector<Tensor> g = grad(sum(real(column * row * Complex(2, 5))), {column, row});
  EXPECT_EQ(to_string(g[0]), "tensor([[12],\n        [12]], float16)");
  EXPECT_EQ(to_string(g[1]), "tensor([4, 4, 4], float64)");
}

TEST(Grad, FollowsPyTorchsConventionForComplexInputs) {
  const Tensor z = tensor(Complex(3, 4)).requires_grad_();
  EXPECT_TRUE(is_close(grad(square(abs(z)), z), tensor(Complex(6, 8)), 1e-15));
  EXPECT_TRUE(is_close(grad(real(z * z), z), tensor(Complex(6, -8))));
  EXPECT_FAILS(grad(z * z, z), kDType, "grad", "not one real number");
}

TEST(Grad, ResultsAreTheCallersOwn) {
  const Tensor a = variable({1, 2});
  const Tensor b = variable({3, 4});
  const Tensor cotangent = ones_like(a);
  const std::vector<Tensor> g = grad(a + b, {a, b}, {.grad_outputs = cotangent});
  g[0].mul_(5);
  EXPECT_TRUE(has_values(cat({g[0], g[1], cotangent}), {5, 5, 1, 1, 1, 1}));
  EXPECT_TRUE(has_values(grad(sum(a), a).add_(1), {2, 2}));
  grad(a + 1, a, {.grad_outputs = b, .create_graph = true}).detach().zero_();
  EXPECT_TRUE(has_values(b, {3, 4}));
}

TEST(Grad, AnUnusedInputIsAnErrorUnlessAllowed) {
  const Tensor x = variable({1});
  const Tensor unused = variable({1, 2});
  const Tensor y = sum(x * x);
  EXPECT_FAILS(grad(y, {x, unused}), kNoGradient, "grad", "input 1");
  EXPECT_TRUE(has_values(cat(grad(y, {x, unused}, {.allow_unused = true})), {2, 0, 0}));
  EXPECT_TRUE(has_values(grad(sum(floor(x)), x), {0}));
}

TEST(Grad, AConstantResultOfCreateGraphIsStillOnTheTape) {
  const auto all = derivatives([](const Tensor& x) { return 3 * x; }, variable({1}), 3);
  EXPECT_TRUE(has_values(cat(all), {3, 0, 0}));
}

TEST(Grad, MisuseSaysWhatToDo) {
  const Tensor x = variable({1, 2});
  const Tensor y = x * x;
  EXPECT_FAILS(grad(y, x), kShape, "grad", "sum");
  EXPECT_FAILS(grad(y, x, {.grad_outputs = ones({3})}), kShape, "grad", "cotangent");
  EXPECT_FAILS(grad(sum(y), ones({2})), kNoGradient, "grad", "requires_grad");
  EXPECT_FAILS(grad(sum(y), Tensor()), kUndefinedTensor, "grad");
  EXPECT_FAILS(grad(sum(grad(sum(y), x)), x), kNoGradient, "grad", "create_graph");
  EXPECT_FAILS(sum(y).backward(), kFreedTape, "backward", "retain_graph");
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, AccumulatesDetachedGradientsInLeaves) {
  const Tensor x = variable({1, 2});
  const Tensor y = x * x;
  sum(y).backward({.retain_graph = true});
  y.backward(tensor({10.0, 100.0}));
  EXPECT_TRUE(has_values(x.grad(), {22, 404}));
  EXPECT_FALSE(x.grad().requires_grad());
  EXPECT_FALSE(y.grad().defined());
  x.zero_grad();
  EXPECT_FALSE(x.grad().defined());
}

TEST(Backward, SkipsFrozenAndUnlistedLeaves) {
  const Tensor a = variable({1});
  const Tensor b = variable({2});
  const Tensor c = variable({3});
  (a * b * c).backward({.inputs = {a}});
  const Tensor y = a * b * c;
  b.requires_grad_(false);
  y.backward();
  EXPECT_TRUE(has_values(cat({a.grad(), c.grad()}), {12, 2}));
  EXPECT_FALSE(b.grad().defined());
}

TEST(Modes, NoGradAndDetachCutTheTape) {
  const Tensor x = variable({3});
  {
    const NoGradGuard no_grad;
    EXPECT_FALSE((x * x).requires_grad());
    const GradModeGuard again(true);
    EXPECT_TRUE((x * x).requires_grad());
  }
  EXPECT_TRUE(is_grad_enabled());
  EXPECT_TRUE(has_values(grad(x * detach(x), x), {3}));
}

}  // namespace
}  // namespace twingrad
