#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// Logits whose rows have the probabilities (1/2, 1/4, 1/4) and (1/8, 1/8, 3/4).
Tensor logits() { return log(tensor({{2.0, 1.0, 1.0}, {1.0, 1.0, 6.0}})); }

const double kLn2 = std::log(2.0);

TEST(SoftmaxKernel, MatchesItsDefinitionAtAnyRowLength) {
  for (const std::int64_t length : {1, 7, 16, 33, 5000}) {
    const Tensor x = uniform({3, length}, kFloat32, -5, 5);
    const Tensor terms = exp(cast(x, kFloat64));
    const Tensor total = sum(terms, 1, {.keepdim = true});
    EXPECT_TRUE(is_close(softmax(x, 1), terms / total, 2e-6));
    EXPECT_TRUE(is_close(log_softmax(transpose(x, 0, 1), 0), transpose(log(terms / total), 0, 1),
                         1e-6, 1e-6));
    EXPECT_TRUE(is_close(logsumexp(x, -1, {.keepdim = true}), log(total), 1e-6));
  }
}

TEST(CrossEntropy, AveragesTheLabelsLogLoss) {
  const Tensor labels = tensor({1, 0});
  EXPECT_TRUE(has_values(cross_entropy(logits(), labels), {2.5 * kLn2}, 1e-15));
  EXPECT_TRUE(has_values(cross_entropy(logits(), labels, {.reduction = Reduction::kNone}),
                         {2 * kLn2, 3 * kLn2}, 1e-15));
  const Tensor by_position = unsqueeze(transpose(logits(), 0, 1), 0);
  EXPECT_TRUE(has_values(cross_entropy(by_position, unsqueeze(labels, 0)), {2.5 * kLn2}, 1e-15));
}

TEST(CrossEntropy, WeightsIgnoredRowsAndSmoothingFollowPyTorch) {
  const Tensor weight = tensor({3.0, 1.0, 1.0});
  EXPECT_TRUE(has_values(cross_entropy(logits(), tensor({1, 0}), {.weight = weight}),
                         {11 * kLn2 / 4}, 1e-15));
  EXPECT_TRUE(has_values(cross_entropy(logits(), tensor({1, -100}), {.ignore_index = -100}),
                         {2 * kLn2}, 1e-15));
  const Tensor row = select(logits(), 0, 0);
  EXPECT_TRUE(
      has_values(cross_entropy(row, tensor(0), {.label_smoothing = 0.3}), {1.2 * kLn2}, 1e-15));
  EXPECT_TRUE(has_values(cross_entropy(row, tensor({0.8, 0.1, 0.1})), {1.2 * kLn2}, 1e-15));
}

TEST(CrossEntropy, RefusesLabelsOutsideTheClasses) {
  EXPECT_FAILS(cross_entropy(logits(), tensor({0, 3})), kIndex, "cross_entropy", "index[1] is 3");
  EXPECT_FAILS(cross_entropy(logits(), tensor({-1, 0})), kIndex, "cross_entropy", "[0, 3)");
  EXPECT_FAILS(cross_entropy(logits(), tensor({0})), kShape, "cross_entropy",
               "labels of shape [2]");
  EXPECT_FAILS(cross_entropy(logits(), ones({2})), kShape, "cross_entropy", "int64");
}

TEST(CrossEntropy, AddsHalfPrecisionWeightsInFloat32) {
  EXPECT_TRUE(has_values(cross_entropy(zeros({70'000, 2}, {kFloat16}), zeros({70'000}, {kInt64}),
                                       {.weight = ones({2}, {kFloat16})}),
                         {kLn2}, 1e-3));
}

TEST(Losses, MatchHandValues) {
  EXPECT_TRUE(has_values(mse_loss(tensor({1.0, 5.0}), tensor({2.0, 2.0})), {5}));
  EXPECT_TRUE(has_values(mse_loss(tensor({{1.0}, {5.0}}), tensor(2.0)), {5}));
  EXPECT_FAILS(mse_loss(ones({8, 1}), ones({8})), kShape, "mse_loss", "[8, 1] and [8]");
  EXPECT_FAILS(mse_loss(ones({8}), ones({8, 1})), kShape, "mse_loss", "reshape");
  EXPECT_TRUE(has_values(
      mse_loss(full({2}, 300, {.dtype = kFloat16}) * arange(2), zeros({2}, {.dtype = kFloat16})),
      {44992}));
  const Tensor losses =
      binary_cross_entropy_with_logits(tensor({0.0, 800.0, 40.0}), tensor({0.5, 0.0, 1.0}),
                                       {.reduction = Reduction::kNone, .pos_weight = tensor(3.0)});
  EXPECT_TRUE(has_values(losses, {2 * kLn2, 800, 3 * std::exp(-40.0)}, 1e-14));
}

TEST(Statistics, MatchHandValues) {
  const Tensor x = tensor({{1.0, 2.0, 6.0}, {-3.0, 0.0, 4.0}});
  EXPECT_TRUE(has_values(var(x + 1e9, 1), {7, 37.0 / 3}, 1e-14));
  EXPECT_TRUE(has_values(twingrad::std(x, 0, {.correction = 0}), {2, 1, 1}, 1e-15));
  EXPECT_TRUE(has_values(var(tensor({1.0})), {kNan}));
  const Tensor row = select(x, 0, 1);
  EXPECT_TRUE(
      has_values(stack({norm(row), norm(row, 1), norm(row, 0), norm(row, kInf), norm(row, -1)}),
                 {5, 7, 2, 4, 0}));
  EXPECT_TRUE(has_values(cat({any(x < 0, 1), all(x, 1)}), {0, 1, 1, 0}));
}

TEST(CrossEntropy, WhatIsIgnoredOrWeighsNothingMayBeInfinite) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const Tensor x = tensor({{0.0, 0.0}, {kNan, kInf}, {0.0, -kInf}}).requires_grad_();
    const Tensor loss =
        cross_entropy(x, tensor({0, 7, 1}), {.weight = tensor({2.0, 0.0}), .ignore_index = 7});
    EXPECT_TRUE(has_values(loss, {std::log(2.0)}, 1e-15));
    EXPECT_TRUE(has_values(grad(loss, x), {-0.5, 0.5, 0, 0, 0, 0}, 1e-15));
  }
}

TEST(CrossEntropy, AConfidentRowKeepsItsDigits) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const Tensor x = tensor({{40.0F, 0.0F}, {INFINITY, 0.0F}}).requires_grad_();
    const Tensor losses = cross_entropy(x, tensor({0, 0}), {.reduction = Reduction::kNone});
    const double tail = std::exp(-40.0);
    EXPECT_TRUE(has_values(losses, {tail, 0}, 1e-5));
    EXPECT_TRUE(has_values(grad(sum(losses), x), {-tail, tail, 0, 0}, 1e-5));
  }
}

}  // namespace
}  // namespace twingrad
