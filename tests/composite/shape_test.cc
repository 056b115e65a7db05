#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor two_by_three() { return reshape(arange(6), {2, 3}); }

TEST(Shape, ViewsShareStorageAndReshapeCopiesOnlyIfItMust) {
  const Tensor x = zeros({4, 6});
  reshape(slice(x, 1, 0, 6, {.step = 2}), {2, 2, 3}).fill_(1);
  EXPECT_TRUE(has_values(sum(x), {12}));
  reshape(transpose(x, 0, 1), {24}).fill_(5);
  EXPECT_TRUE(has_values(sum(x), {12}));
}

TEST(Shape, ReshapeKeepsRowMajorOrderUnderAnyStrides) {
  const Tensor base = reshape(arange(96), {4, 1, 6, 4});
  for (const Tensor& x : {slice(base, 3, 1, 3), slice(base, 0, 0, 4, {.step = 2}),
                          narrow(permute(base, {2, 1, 0, 3}), 0, 0, 3),
                          broadcast_to(select(base, 0, 0), {2, 6, 4})}) {
    for (const Shape& shape :
         {Shape{48}, Shape{2, 24}, Shape{4, 6, 2}, Shape{3, 1, 16}, Shape{24, 2}}) {
      EXPECT_TRUE(has_values(reshape(x, shape), x.to_vector<double>())) << x.strides() << shape;
    }
  }
}

TEST(Shape, RearrangementsPutEachElementInItsPlace) {
  EXPECT_TRUE(has_values(flip(two_by_three(), 1), {2, 1, 0, 5, 4, 3}));
  EXPECT_TRUE(has_values(roll(two_by_three(), 1, 1), {2, 0, 1, 5, 3, 4}));
  EXPECT_TRUE(has_values(roll(two_by_three(), -7), {1, 2, 3, 4, 5, 0}));
  EXPECT_TRUE(
      has_values(pad(two_by_three(), {-1, 1, 1, 0}, {.value = 9}), {9, 9, 9, 1, 2, 9, 4, 5, 9}));
  EXPECT_TRUE(has_values(pad(arange(3), {2, 1}, {PadMode::kReflect}), {2, 1, 0, 1, 2, 1}));
  EXPECT_TRUE(has_values(pad(arange(4), {-1, 2}, {PadMode::kCircular}), {1, 2, 3, 1, 2}));
  EXPECT_TRUE(has_values(pad(arange(4), {1, -1}, {PadMode::kCircular}), {2, 0, 1, 2}));
  EXPECT_TRUE(has_values(pad(arange(3), {2, 1}, {PadMode::kReplicate}), {0, 0, 0, 1, 2, 2}));
  EXPECT_TRUE(has_values(pad(arange(3), {2, 1}, {PadMode::kCircular}), {1, 2, 0, 1, 2, 0}));
  EXPECT_TRUE(has_values(tril(two_by_three() + 1), {1, 0, 0, 4, 5, 0}));
  EXPECT_TRUE(has_values(triu(two_by_three() + 1, {.diagonal = 1}), {0, 2, 3, 0, 0, 6}));
  EXPECT_TRUE(has_values(diagonal(two_by_three(), {.offset = 1}), {1, 5}));
  EXPECT_TRUE(has_values(diagonal(two_by_three(), {.offset = 1, .dim1 = 1, .dim2 = 0}), {3}));
  EXPECT_TRUE(has_values(stack({two_by_three(), -two_by_three()}, -1),
                         {0, 0, 1, -1, 2, -2, 3, -3, 4, -4, 5, -5}));
  EXPECT_TRUE(has_values(split(two_by_three(), 2, 1)[1], {2, 5}));
  EXPECT_TRUE(has_values(slice(two_by_three(), -1, -100, 100, {.step = 2}), {0, 2, 3, 5}));
  EXPECT_EQ(squeeze(zeros({1, 2, 1}), {0, 1}).shape(), (Shape{2, 1}));
  EXPECT_EQ(squeeze(zeros({1, 2, 1})).shape(), Shape{2});
  EXPECT_EQ(squeeze(zeros({1, 2, 1}), {}).shape(), (Shape{1, 2, 1}));
  EXPECT_EQ(flatten(zeros({2, 3, 4, 5}), {1, 2}).shape(), (Shape{2, 12, 5}));
  EXPECT_EQ(cat({two_by_three(), ones({1, 3})}).dtype(), kFloat32);
}

TEST(Shape, BadArgumentsAreRefused) {
  EXPECT_FAILS(reshape(two_by_three(), {4, -1}), kShape, "reshape", "6 elements");
  EXPECT_FAILS(reshape(two_by_three(), {-1, -1}), kShape, "reshape", "only one");
  EXPECT_FAILS(permute(two_by_three(), {0, 0}), kInvalidArgument, "permute", "twice");
  EXPECT_FAILS(broadcast_to(two_by_three(), {3, 3}), kShape, "broadcast_to");
  EXPECT_FAILS(select(two_by_three(), 0, 2), kIndex, "select", "index 2");
  EXPECT_FAILS(narrow(two_by_three(), 1, 2, 2), kIndex, "narrow");
  EXPECT_FAILS(slice(two_by_three(), 0, 0, 1, {.step = 0}), kInvalidArgument, "slice", "step");
  EXPECT_FAILS(split(two_by_three(), {1, 1}, 1), kShape, "split", "add up");
  EXPECT_FAILS(cat({two_by_three(), ones({2, 2})}), kShape, "cat", "tensor 1");
  EXPECT_FAILS(stack({}), kInvalidArgument, "stack", "no tensors");
  EXPECT_FAILS(pad(two_by_three(), {-2, -2}), kShape, "pad", "crop");
  EXPECT_FAILS(unsqueeze(zeros(std::vector<std::int64_t>(32, 1)), 0), kShape, "unsqueeze",
               "32 dims");
}

TEST(EmptyTensor, WithAHugeDimReturnsAtOnce) {
  constexpr std::int64_t kHuge = std::int64_t{1} << 40;
  for (const Shape& shape : {Shape{kHuge, 0}, Shape{0, kHuge}}) {
    const Tensor x = zeros(shape).requires_grad_();
    const auto f = [](const Tensor& t) {
      return grad(sum(cumprod(softmax(t, 1), 1) + sort(t, 1).values + tril(t) + flip(t, 0)), t);
    };
    EXPECT_EQ(f(x).shape(), shape);
    EXPECT_EQ(compile(f)(x).shape(), shape);
  }
  EXPECT_FAILS(sparse_coo(zeros({0, kHuge}, {kInt64}), zeros({3}), {2}), kShape, "sparse_coo",
               "values");
}

}  // namespace
}  // namespace twingrad
