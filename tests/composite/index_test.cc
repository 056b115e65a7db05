#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor grid() { return reshape(arange(6), {2, 3}); }

TEST(Index, ReadsAndAddsAtTheGivenPositions) {
  EXPECT_TRUE(has_values(index_select(grid(), 1, tensor({2, 2, 0})), {2, 2, 0, 5, 5, 3}));
  EXPECT_TRUE(has_values(gather(grid(), 0, tensor({{1, 0}})), {3, 1}));
  EXPECT_TRUE(has_values(index_add(grid(), 1, tensor({1, 1}), slice(grid(), 1, 1, 3), {10}),
                         {0, 31, 2, 3, 94, 5}));
  EXPECT_TRUE(has_values(repeat_interleave(grid(), tensor({2, 0, 1}), 1), {0, 0, 2, 3, 3, 5}));
  EXPECT_TRUE(has_values(repeat_interleave(tensor({1, 2}), 2), {1, 1, 2, 2}));
  EXPECT_TRUE(has_values(bincount(tensor({3, 1, 3}), {.minlength = 5}), {0, 1, 0, 2, 0}));
  EXPECT_TRUE(is_close(nonzero(grid() % 2), tensor({{0, 1}, {1, 0}, {1, 2}})));
  EXPECT_EQ(nonzero(tensor(1)).shape(), (Shape{1, 0}));
  EXPECT_EQ(nonzero(zeros({2, 0})).shape(), (Shape{0, 2}));
}

TEST(Index, ThePaddingRowOfAnEmbeddingGetsNoGradient) {
  const Tensor weight = ones({3, 1}).requires_grad_();
  const Tensor rows = embedding(tensor({{2, 0}, {0, 2}}), weight, {.padding_idx = -1});
  EXPECT_EQ(rows.shape(), (Shape{2, 2, 1}));
  EXPECT_TRUE(has_values(grad(sum(rows), weight), {2, 0, 0}));
}

TEST(Index, ACrowdedRowsGradientDoesNotDriftOrFollowLaterWritesToTheIndex) {
  const Tensor x = ones({2}).requires_grad_();
  const Tensor index = zeros({1'000'000}, {.dtype = kInt64});
  const Tensor y = sum(index_select(x, 0, index) * 0.1);
  index.fill_(99);
  EXPECT_TRUE(has_values(grad(y, x), {1e5, 0}, 1e-6));
}

TEST(Index, APositionOutsideTheRangeIsNamed) {
  EXPECT_FAILS(index_select(grid(), 1, tensor({0, 3})), kIndex, "index_select", "index[1] is 3");
  EXPECT_FAILS(gather(grid(), 0, tensor({{0, -1}})), kIndex, "gather", "index[0, 1] is -1");
  EXPECT_FAILS(embedding(tensor(2), grid()), kIndex, "embedding", "[0, 2)");
  EXPECT_FAILS(index_add(grid(), 0, tensor({5, 0}), grid()), kIndex, "index_add", "is 5");
  EXPECT_FAILS(bincount(tensor({1, -1})), kIndex, "bincount", "is -1");
  EXPECT_FAILS(index_select(grid(), 0, ones({1})), kDType, "index_select", "int64");
  EXPECT_FAILS(gather(grid(), 0, tensor({0})), kShape, "gather", "rank");
  EXPECT_FAILS(repeat_interleave(grid(), -1), kInvalidArgument, "repeat_interleave");
}

TEST(Order, TiesKeepTheirOrderAndNanRanksHighest) {
  const Tensor x = tensor({2.0, kNan, 1.0, 2.0, kInf});
  EXPECT_TRUE(has_values(argsort(x), {2, 0, 3, 4, 1}));
  EXPECT_TRUE(has_values(sort(x, 0, {.descending = true}).indices, {1, 4, 0, 3, 2}));
  EXPECT_TRUE(has_values(topk(x, 2, 0, {.largest = false}).indices, {2, 0}));
  EXPECT_TRUE(has_values(stack({argmax(x), argmin(x)}), {1, 1}));
  EXPECT_FAILS(topk(x, 6), kIndex, "topk", "[0, 5]");
  EXPECT_FAILS(max(zeros({0}), 0), kShape, "max", "no element");
}

TEST(Order, TheFirstOfTiedExtremesTakesTheWholeGradient) {
  const Tensor x = variable({1, 5, 5});
  const auto [value, index] = max(x, 0);
  EXPECT_TRUE(has_values(cat({flatten(index), grad(value, x)}), {1, 0, 1, 0}));
}

TEST(Order, SearchesAndFindsDistinctElements) {
  const Tensor sorted = tensor({{1, 3, 3}, {0, 0, 9}});
  EXPECT_TRUE(has_values(searchsorted(sorted, tensor({{3}, {10}})), {1, 3}));
  EXPECT_TRUE(has_values(searchsorted(select(sorted, 0, 0), 3, {.right = true}), {3}));
  EXPECT_TRUE(has_values(searchsorted(select(sorted, 0, 0), 1.5), {1}));
  const auto [values, inverse, counts] = unique_all(sorted);
  EXPECT_TRUE(has_values(cat({values, counts}), {0, 1, 3, 9, 2, 1, 2, 1}));
  EXPECT_TRUE(is_close(inverse, tensor({{1, 2, 2}, {0, 0, 3}})));
  EXPECT_EQ(unique(zeros({0})).numel(), 0);
}

TEST(Embedding, ManyLookupsShareOneGradient) {
  const Tensor table = uniform({2000, 8}).requires_grad_();
  Tensor total = zeros({}, {kFloat64});
  for (std::int64_t k = 0; k < 300; ++k)
    total += sum(square(embedding(tensor({k % 100, 5 * k}), table)));
  const Tensor rows = cat({arange(300) % 100, 5 * arange(300)});
  const Tensor at_once = sum(square(embedding(rows, table)));
  const auto slopes = [&](const Tensor& y) {
    const Tensor first = grad(y, table, {.create_graph = true});
    return cat({first, grad(sum(sin(first)), table)});
  };
  EXPECT_TRUE(is_close(slopes(total), slopes(at_once), 1e-12, 1e-12));
}

}  // namespace
}  // namespace twingrad
