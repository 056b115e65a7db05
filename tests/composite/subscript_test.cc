// The expected values are NumPy's.
#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor counting(const Shape& shape) {
  const Tensor all = zeros(shape);
  return reshape(arange(0, static_cast<double>(all.numel()), {.dtype = kFloat64}), shape);
}

TEST(Subscripts, SlicesAndIntegersGiveViews) {
  const Tensor x = counting({2, 3});
  EXPECT_TRUE(has_values(x[1], {3, 4, 5}));
  EXPECT_TRUE(has_values(x[{-1, -2}], {4}));
  EXPECT_EQ((x[{kAll, Slice(0, 1)}].shape()), Shape({2, 1}));
  EXPECT_EQ((x[{kNewAxis, kEllipsis, kNewAxis}].shape()), Shape({1, 2, 3, 1}));
  EXPECT_TRUE(has_values(x[{kEllipsis, Slice({}, {}, -2)}], {2, 0, 5, 3}));
  EXPECT_TRUE(has_values(x[{0, Slice(7, -9, -1)}], {2, 1, 0}));
  EXPECT_EQ(x[Slice(5, 9)].shape(), Shape({0, 3}));
  x[{kAll, 0}].fill_(-1);
  x[{1, Slice(2, 0, -1)}].copy_(tensor({8.0, 9.0}));
  EXPECT_TRUE(has_values(x, {-1, 1, 2, -1, 9, 8}));
}

TEST(Subscripts, TensorsBroadcastAndTakeNumPysPlace) {
  const Tensor x = counting({2, 3, 4});
  const Tensor i = tensor({1, 0});
  EXPECT_TRUE(has_values(x[{i, tensor({-1, 1}), 2}], {22, 6}));
  EXPECT_EQ((x[{kAll, unsqueeze(i, 1), tensor({0, 1, 2})}].shape()), Shape({2, 2, 3}));
  EXPECT_TRUE(has_values(x[{i, kAll, tensor({3, 0})}], {15, 19, 23, 0, 4, 8}));
  EXPECT_TRUE(has_values(x[{0, kAll, i}], {1, 5, 9, 0, 4, 8}));
  EXPECT_TRUE(has_values(x[x > 20], {21, 22, 23}));
  EXPECT_TRUE(has_values(x[{1, tensor({true, false, true}), Slice(0, 1)}], {12, 20}));
}

TEST(Subscripts, AnErrorNamesTheSubscript) {
  const Tensor x = counting({2, 3});
  EXPECT_FAILS(x[2], kIndex, "index", "2");
  EXPECT_FAILS((x[{kAll, tensor({0, -4})}]), kIndex, "index", "-4");
  EXPECT_FAILS((x[{tensor({0}), tensor({3})}]), kIndex, "index", "3");
  EXPECT_FAILS((x[{0, 0, 0}]), kIndex, "index");
  EXPECT_FAILS((x[{kEllipsis, kEllipsis}]), kIndex, "index");
  EXPECT_FAILS(x[tensor({true})], kShape, "index", "mask");
  EXPECT_FAILS(x[tensor({0.0})], kDType, "index");
  EXPECT_FAILS(x[Slice(0, 1, 0)], kInvalidArgument, "index", "step");
}

TEST(IndexPut, WritesABoundaryCondition) {
  const Tensor u = variable({1, 2, 3, 4});
  const Tensor edge = variable({7});
  const Tensor fixed = index_put(u, {tensor({0, -1})}, edge);
  EXPECT_TRUE(has_values(fixed, {7, 2, 3, 7}));
  EXPECT_TRUE(has_values(cat(grad(sum(square(fixed)), {u, edge})), {0, 4, 6, 0, 28}));
  EXPECT_TRUE(has_values(index_put(u, {u > 2}, 0), {1, 2, 0, 0}));
  EXPECT_TRUE(has_values(index_put(u, {Slice({}, {}, -2)}, tensor({8.0, 9.0})), {1, 9, 3, 8}));
  EXPECT_TRUE(has_values(u, {1, 2, 3, 4}));
}

TEST(IndexPut, TheLastOfRepeatedWritesWinsAndAloneGetsAGradient) {
  using Write = std::function<Tensor(const Tensor&, const Tensor&, const Tensor&)>;
  const Write writes[] = {
      [](const Tensor& x, const Tensor& i, const Tensor& v) { return index_put(x, {i}, v); },
      [](const Tensor& x, const Tensor& i, const Tensor& v) { return index_copy(x, 0, i, v); },
      [](const Tensor& x, const Tensor& i, const Tensor& v) { return put_along_dim(x, 0, i, v); }};
  const std::int64_t count = 300'000;
  const Tensor v = counting({count}).requires_grad_();
  const Tensor x = variable({-1, -1, -1, kNan});
  for (const Write& write : writes) {
    const Tensor y = write(x, remainder(arange(count), 2) * 3, v);
    EXPECT_TRUE(has_values(y, {count - 2, -1, -1, count - 1}));
    const std::vector<Tensor> slopes = grad(sum(y), {x, v});
    EXPECT_TRUE(has_values(slopes[0], {0, 1, 1, 0}));
    EXPECT_TRUE(is_close(slopes[1], cast(v >= count - 2, kFloat64)));
  }
}

TEST(IndexPut, AccumulatesEachWrite) {
  EXPECT_TRUE(has_values(
      index_put(ones({3}), {tensor({2, 0, 2})}, tensor({1.0F, 2.0F, 4.0F}), {.accumulate = true}),
      {3, 1, 6}));
}

TEST(Masks, FillAndSelectLeaveWhatTheyHideOutOfTheGradient) {
  const Tensor x = variable({-1, 4});
  EXPECT_TRUE(has_values(grad(sum(masked_fill(sqrt(x), x < 0, 0)), x), {0, 0.25}));
  EXPECT_TRUE(has_values(grad(sum(masked_select(sqrt(x), x > 0)), x), {0, 0.25}));
}

}  // namespace
}  // namespace twingrad
