#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(Mutation, WritesThroughViewsAndBroadcasts) {
  const Tensor x = zeros({2, 3});
  x.add_(tensor({1.0, 2.0, 3.0}), {.alpha = 2}).sub_(1);
  select(x, 1, 0).fill_(9);
  transpose(x, 0, 1).mul_(tensor({1.0F, -1.0F})).div_(2);
  EXPECT_TRUE(has_values(x, {4.5, 1.5, 2.5, -4.5, -1.5, -2.5}));
}

TEST(Mutation, AnOverlappingOperandIsReadBeforeItIsWritten) {
  const Tensor x = arange(3000, {.dtype = kFloat32});
  slice(x, 0, 1, 3000).add_(slice(x, 0, 0, 2999));
  EXPECT_TRUE(is_close(slice(x, 0, 1, 3000), arange(1, 5999, 2)));
  const Tensor m = tensor({{1, 2}, {3, 4}});
  EXPECT_TRUE(has_values(m.copy_(transpose(m, 0, 1)), {1, 3, 2, 4}));
}

TEST(Mutation, CompoundOperatorsRecordANewTensorOrWriteInPlace) {
  Tensor w = variable({3});
  const Tensor same_w = w;
  Tensor loss = zeros({1}, {.dtype = kFloat64});
  loss += w * w;
  loss *= 2;
  loss.backward({});
  EXPECT_FAILS(w -= w.grad(), kNotWritable, "sub_", "NoGradGuard");
  const NoGradGuard no_grad;
  w -= w.grad();
  w /= 3;
  EXPECT_TRUE(has_values(same_w, {-3}));
}

TEST(Mutation, ARefusedWriteChangesNothing) {
  const Tensor w = variable({1, 2});
  const Tensor y = sum(w * w);
  const Tensor counts = tensor({1, 2});
  EXPECT_FAILS(w.add_(1), kNotWritable, "add_", "NoGradGuard");
  EXPECT_FAILS(zeros({2}).copy_(w), kNotWritable, "copy_", "requires gradients");
  EXPECT_FAILS(w.detach().mul_(ones({3})), kShape, "mul_", "broadcast");
  EXPECT_FAILS(counts.add_(0.5), kDType, "add_", "int32");
  EXPECT_FAILS(counts.fill_(1e12), kOverflow, "fill_", "int32");
  EXPECT_FAILS(counts.div_(2), kDType, "div_", "int32");
  EXPECT_FAILS(broadcast_to(w.detach(), {2, 2}).add_(1), kNotWritable, "add_", "several positions");
  EXPECT_TRUE(has_values(counts, {1, 2}));
  EXPECT_TRUE(has_values(grad(y, w), {2, 4}));
}

TEST(StaleValue, IsCaughtThroughViewsOutputsAndHostWrites) {
  const Tensor x = variable({1, 2});
  const Tensor from_input = sum(sin(x));
  select(x.detach(), 0, 1).add_(1);
  EXPECT_FAILS(from_input.backward(), kStaleValue, "backward", "input 0 of sin");

  const Tensor y = exp(x);
  y.detach().zero_();
  EXPECT_FAILS(grad(sum(y), x), kStaleValue, "grad", "output 0 of exp");

  double host = 3;
  const Tensor blob = from_blob(&host, {});
  const Tensor scaled = sum(x * blob);
  blob.mark_modified();
  EXPECT_FAILS(scaled.backward(), kStaleValue, "backward", "mul");
  EXPECT_FALSE(x.grad().defined());
}

TEST(StaleValue, DoesNotMatterIfNoRuleThatRunsNeedsIt) {
  const Tensor x = variable({1, 2});
  const Tensor other = variable({5});
  const Tensor y = sum(tanh(x * 0) + x * 3) + sum(sin(other));
  x.detach().add_(1);
  other.detach().add_(1);
  EXPECT_TRUE(has_values(grad(y, x), {3, 3}));
}

TEST(StaleValue, IsFoundBeforeAnyNodeRuns) {
  const Tensor x = variable({1});
  const Tensor w = variable({2});
  const Tensor y = sum(sin(x) * w);
  x.detach().add_(1);
  EXPECT_FAILS(y.backward(), kStaleValue, "backward");
  EXPECT_FALSE(w.grad().defined());
  EXPECT_TRUE(has_values(grad(y, w), {std::sin(1.0)}, 1e-15));
}

}  // namespace
}  // namespace twingrad
