#include <type_traits>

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
  EXPECT_FAILS(w -= w.grad(), kNotWritable, "operator-=", "NoGradGuard");
  const NoGradGuard no_grad;
  w -= w.grad();
  w /= 3;
  EXPECT_TRUE(has_values(same_w, {-3}));
}

TEST(Mutation, ACompoundOperatorMeansTheSameWhetherItRecordsOrNot) {
  static_assert(!std::is_assignable_v<Tensor, Tensor>, "slice(z, ...) = v would do nothing");
  const Tensor w = variable({2});
  const Tensor x = tensor({1.0, 3.0});
  Tensor h = x;
  EXPECT_FAILS(h += w * x, kNotWritable, "operator+=", "h = h + y");
  EXPECT_FAILS(select(x, 0, 1) *= sum(w), kNotWritable, "operator*=", "cannot be recorded");
  EXPECT_FAILS(index_select(x, 0, tensor({0})) += 1, kNotWritable, "operator+=", "index_add");
  EXPECT_TRUE(has_values(x, {1, 3}));
  select(x, 0, 1) += 1;
  h *= 2;
  EXPECT_TRUE(has_values(x, {2, 8}));

  const auto f = [=](const Tensor& t) {
    Tensor own = exp(t * 0);
    own += w * t;
    own *= reshape(t, {2, 1});
    return sum(own);
  };
  const auto slope_of = [&](const Tensor& y) { return grad(y, w); };
  EXPECT_TRUE(has_values(slope_of(f(x)), {100}));
  EXPECT_TRUE(has_values(slope_of(checkpoint(f, x)), {100}));
  EXPECT_TRUE(has_values(compile([&](const Tensor& t) { return slope_of(f(t)); })(x), {100}));
  const NoGradGuard no_grad;
  EXPECT_TRUE(has_values(f(x), {220}));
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

TEST(StaleValue, IsCaughtWhenTheHostWritesWithoutAWord) {
  const Tensor w = variable({1, 2});
  std::vector<double> batch{3, 4};
  const Tensor borrowed = sum(w * from_blob(batch.data(), {2}));
  EXPECT_TRUE(has_values(grad(borrowed, w, {.retain_graph = true}), {3, 4}));
  std::swap(batch[0], batch[1]);
  EXPECT_FAILS(grad(borrowed, w), kStaleValue, "grad", "changed by the host");

  const Tensor x = tensor({3.0, 4.0});
  const Tensor earlier = sum(w * x);
  double* const data = x.data<double>();
  const Tensor later = sum(w * x);
  EXPECT_TRUE(has_values(grad(earlier + later, w, {.retain_graph = true}), {6, 8}));
  data[1] = 5;
  for (const Tensor& y : {earlier, later})
    EXPECT_FAILS(grad(y, w), kStaleValue, "grad", "changed by the host");
}

TEST(StaleValue, IsNoticedOnAnyDevice) {
  const Tensor w = variable({1, 2, 3});
  const Tensor x = tensor({3.0, 4.0, 5.0});
  const Tensor same_memory = from_blob(x.data<double>(), {3}, {.device = x.device()});
  const Tensor y = sum(w * x);
  EXPECT_TRUE(has_values(grad(y, w, {.retain_graph = true}), {3, 4, 5}));
  same_memory.copy_(flip(x, 0));
  EXPECT_FAILS(grad(y, w), kStaleValue, "grad", "changed by the host");
}

TEST(StaleValue, IsCaughtWhicheverTwoElementsTheHostSwaps) {
  std::vector<float> one_hot(1100);
  const Tensor w = ones({1100}).requires_grad_();
  for (std::size_t i = 0; i < one_hot.size(); ++i) {
    one_hot[i] = 1;
    const Tensor y = sum(w * from_blob(one_hot.data(), {1100}));
    for (const std::size_t step : {1, 2, 4, 512}) {
      std::swap(one_hot[i], one_hot[(i + step) % 1100]);
      EXPECT_FAILS(grad(y, w), kStaleValue, "grad", "changed by the host");
      std::swap(one_hot[i], one_hot[(i + step) % 1100]);
    }
    one_hot[i] = 0;
  }
}

}  // namespace
}  // namespace twingrad
