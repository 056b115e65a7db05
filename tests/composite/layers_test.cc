#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(LayerNormKernel, MatchesItsDefinitionAtAnyRowLength) {
  for (const std::int64_t length : {1, 7, 16, 33, 3000}) {
    const Tensor x = uniform({3, length}, kFloat32, 999, 1001);
    const Tensor weight = uniform({length}, kFloat32);
    const Tensor bias = uniform({length}, kFloat32);
    const Tensor wide = cast(x, kFloat64);
    const Tensor spread = sqrt(var(wide, 1, {.correction = 0, .keepdim = true}) + 1e-5);
    const Tensor expected = (wide - mean(wide, 1, {.keepdim = true})) / spread * weight + bias;
    EXPECT_TRUE(is_close(layer_norm(x, {length}, weight, bias), expected, 1e-6, 1e-6));
  }
}

TEST(LayerNormKernel, KeepsHugeAndConstantRowsInRange) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const Tensor x =
        tensor({{-0x1p100F, 0.0F, 0x1p100F}, {0x1p100F, 0x1p100F, 0x1p100F}}).requires_grad_();
    const Tensor y = layer_norm(x, {3}, {}, {}, {.eps = 0.25});
    const double unit = 1.224744871391589;
    EXPECT_TRUE(has_values(y, {-unit, 0, unit, 0, 0, 0}, 1e-6));
    const double tiny = unit * 0x1p-100;
    EXPECT_TRUE(
        has_values(grad(3 * sum(select(y, 1, 1)), x), {-tiny, 2 * tiny, -tiny, -2, 4, -2}, 1e-6));
  }
  EXPECT_FAILS(layer_norm(ones({2, 3}), {2}), kShape, "layer_norm", "does not end in");
  EXPECT_FAILS(layer_norm(ones({2, 3}), {3}, ones({2})), kShape, "layer_norm", "weight");
}

TEST(Dropout, ZeroesItsShareAndScalesTheRestAndTheirGradient) {
  const Tensor x = ones({100'000}).requires_grad_();
  const Tensor y = dropout(x, {.p = 0.75});
  EXPECT_TRUE(has_values(unique(y), {0, 4}));
  EXPECT_TRUE(has_values(mean(y), {1}, 0.03));
  EXPECT_TRUE(is_close(grad(sum(y), x), y));
  EXPECT_TRUE(is_close(dropout(x, {.training = false}), x));
  EXPECT_FAILS(dropout(x, {.p = 1.5}), kInvalidArgument, "dropout", "[0, 1]");
}

TEST(Softmax, AnyDimGivesWhatTheLastOneWould) {
  const Tensor finite = 9 * uniform({2, 300, 6});
  const Tensor line = arange(6);
  const Tensor special =
      where(line == 0, -kInf, where(line == 1, kInf, where(line == 2, kNan, -kInf)));
  const Tensor x =
      where(logical_or(line == 0, logical_and(unsqueeze(arange(300) == 200, 1), line < 4)), special,
            finite)
          .requires_grad_();
  const Tensor g = uniform(x.shape());
  using Along = Tensor (*)(const Tensor&, std::int64_t, const SoftmaxOptions&);
  for (const Along f : {Along(softmax), Along(log_softmax)}) {
    const Tensor y = f(x, 1, {});
    const Tensor expected = transpose(f(transpose(x, 1, 2), 2, {}), 1, 2);
    EXPECT_TRUE(is_close(y, expected, 1e-13, 1e-14));
    EXPECT_TRUE(is_close(grad(y, x, {.grad_outputs = g}), grad(expected, x, {.grad_outputs = g}), 0,
                         1e-12));
  }
}

TEST(RmsNorm, DividesByTheRootMeanSquareAtAnyScale) {
  for (const double scale : {1e-30, 1.0, 1e30}) {
    const Tensor x = tensor({1.0F, -7.0F}) * scale;
    EXPECT_TRUE(has_values(rms_norm(x, {2}, tensor({5.0F, 10.0F}), {.eps = 0}), {1, -14}, 1e-6));
  }
}

}  // namespace
}  // namespace twingrad
