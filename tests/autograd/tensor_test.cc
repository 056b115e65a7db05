#include <array>

#include "tests/support/support.h"

namespace twingrad {
namespace {

TEST(Tensor, LiteralsKeepTheirCppTypeAndFactoriesGiveFloat32) {
  EXPECT_EQ(tensor({1.0, 2.0}).dtype(), kFloat64);
  EXPECT_EQ(tensor({1.0F}).dtype(), kFloat32);
  EXPECT_EQ(tensor({1, 2}).dtype(), kInt32);
  EXPECT_EQ(tensor(std::int64_t{1}).shape(), Shape{});
  EXPECT_EQ(tensor({{{1, 2}}, {{3, 4}}}).shape(), (Shape{2, 1, 2}));
  EXPECT_EQ(zeros({2}).dtype(), kFloat32);
  EXPECT_EQ(ones_like(tensor({1})).dtype(), kInt32);
  EXPECT_FAILS(tensor({{1, 2}, {3}}), kShape, "tensor", "one length");
  EXPECT_FAILS(tensor(Values{1, 2, 3}, {2, 2}), kShape, "tensor", "needs 4 values");
}

TEST(Tensor, RangesFollowPyTorch) {
  EXPECT_TRUE(has_values(arange(1, 12, 5), {1, 6, 11}));
  EXPECT_TRUE(has_values(arange(3, 0, -2), {3, 1}));
  EXPECT_TRUE(has_values(arange(0, 1, 0.25), {0, 0.25, 0.5, 0.75}));
  EXPECT_TRUE(has_values(linspace(-1, 2, 4), {-1, 0, 1, 2}));
  EXPECT_TRUE(has_values(linspace(3, 9, 1), {3}));
  EXPECT_TRUE(has_values(eye(2, 3), {1, 0, 0, 0, 1, 0}));
  EXPECT_FAILS(arange(0, 1, 0), kInvalidArgument, "arange");
  EXPECT_FAILS(full({1}, 1e20, {.dtype = kInt32}), kOverflow, "full");
}

TEST(Tensor, PromotionRanksTensorsOverZeroDimTensorsOverNumbers) {
  const auto of = [](DType dtype) { return ones({1}, {.dtype = dtype}); };
  EXPECT_EQ((of(kFloat32) + of(kInt64)).dtype(), kFloat32);
  EXPECT_EQ((of(kFloat16) + of(kBFloat16)).dtype(), kFloat32);
  EXPECT_EQ((of(kFloat64) + of(kComplex64)).dtype(), kComplex128);
  EXPECT_EQ((of(kFloat16) * 0.1).dtype(), kFloat16);
  EXPECT_EQ((of(kFloat32) * tensor(0.1)).dtype(), kFloat32);
  EXPECT_EQ((of(kInt32) * tensor(0.1)).dtype(), kFloat64);
  EXPECT_EQ((of(kInt32) * 0.1).dtype(), kFloat32);
  EXPECT_EQ((of(kInt32) + 1).dtype(), kInt32);
  EXPECT_EQ((of(kBool) + 1).dtype(), kInt64);
  EXPECT_EQ((of(kInt64) / of(kInt64)).dtype(), kFloat32);
  EXPECT_EQ((of(kFloat64) * Complex(0, 1)).dtype(), kComplex128);
  EXPECT_EQ(sum(of(kBool)).dtype(), kInt64);
  EXPECT_EQ(abs(of(kComplex64)).dtype(), kFloat32);
  EXPECT_TRUE(has_values(where(tensor({true, false}), 1, 0.5), {1, 0.5}));
}

TEST(Tensor, BadOperandsNameTheCallAndTheCause) {
  const Tensor x = ones({2, 3});
  EXPECT_FAILS(x / ones({2}), kShape, "div", "[2, 3] and [2] do not broadcast");
  EXPECT_FAILS(sum(x, 2), kIndex, "sum", "dim 2 is out of range");
  EXPECT_FAILS(var(x, {0, -2}), kInvalidArgument, "var", "twice");
  EXPECT_FAILS(mse_loss(x, ones({4})), kShape, "mse_loss", "broadcast");
  EXPECT_FAILS(erf(cast(x, kComplex64)), kDType, "erf", "got complex64");
  EXPECT_FAILS(mean(tensor({1})), kDType, "mean", "got int32");
  EXPECT_FAILS(where(x, x, x), kDType, "where", "bool condition");
  EXPECT_FAILS(tensor({1}) + (std::int64_t{1} << 40), kOverflow, "add", "int32");
  EXPECT_FAILS(x * Tensor(), kUndefinedTensor, "mul", "undefined");
  EXPECT_FAILS(softmax(Tensor(), 0), kUndefinedTensor, "softmax");
  EXPECT_FAILS(Tensor().shape(), kUndefinedTensor, "shape");
  EXPECT_FAILS(tensor({1}).requires_grad_(), kDType, "requires_grad_");
}

TEST(Tensor, ReadingConvertsButNeverMisleads) {
  const Tensor x = tensor({{1.5, 2.5}, {3.5, 0.0}});
  EXPECT_THAT(transpose(x, 0, 1).to_vector<int>(), testing::ElementsAre(1, 3, 2, 0));
  EXPECT_THAT(x.to_vector<bool>(), testing::ElementsAre(true, true, true, false));
  EXPECT_EQ(x.data<double>()[2], 3.5);
  EXPECT_FAILS(x.item<double>(), kShape, "item", "[2, 2]");
  EXPECT_FAILS(tensor(std::int64_t{1} << 40).item<int>(), kOverflow, "item", "int32");
  EXPECT_FAILS(broadcast_to(x, {1 << 30, 1 << 20, 2, 2}).to_vector<float>(), kOutOfMemory,
               "to_vector");
  EXPECT_TRUE(has_values(tensor(1.0) * (std::uint64_t{1} << 63), {0x1p63}));
  EXPECT_FAILS(x.data<float>(), kDType, "data", "float64");
  EXPECT_FAILS(transpose(x, 0, 1).data<double>(), kInvalidArgument, "data", "contiguous");
  EXPECT_FAILS(tensor(Complex(1, 1)).item<double>(), kDType, "item");
}

TEST(FromBlob, SharesTheHostsMemoryWithAnyStrides) {
  std::array<float, 6> host = {0, 1, 2, 3, 4, 5};
  const Tensor x = from_blob(host.data(), {2, 3});
  x.mul_(2);
  EXPECT_EQ(host[5], 10);
  EXPECT_TRUE(has_values(from_blob(&host[5], {3}, {.strides = {-2}}) + 1, {11, 7, 3}));
}

TEST(FromBlob, CallsTheDeleterOnceWhenTheLastUserIsGone) {
  double host = 2;
  int calls = 0;
  Tensor x = from_blob(&host, {1}, {.deleter = [&](void* p) { calls += p == &host ? 1 : 100; }});
  Tensor y = sin(x.requires_grad_());
  x = Tensor();
  EXPECT_EQ(calls, 0);
  y = Tensor();
  EXPECT_EQ(calls, 1);
  EXPECT_FAILS(from_blob(&host, {-1}, {.deleter = [&](void*) { ++calls; }}), kShape, "from_blob");
  EXPECT_EQ(calls, 1);
}

TEST(FromBlob, AConstPointerIsReadOnlyThroughEveryView) {
  const std::array<float, 2> host = {1, 2};
  const Tensor x = from_blob(host.data(), {2});
  EXPECT_FAILS(select(x, 0, 1).zero_(), kNotWritable, "zero_", "read-only");
  EXPECT_FAILS(x.data<float>(), kNotWritable, "data", "const");
  EXPECT_EQ(x.data<const float>(), host.data());
  EXPECT_FAILS(from_blob(static_cast<float*>(nullptr), {1}), kInvalidArgument, "from_blob", "null");
}

}  // namespace
}  // namespace twingrad
