#include "tests/support/support.h"

namespace twingrad {
namespace {

// Element `flat` of `shape`, read from a tensor that broadcasts to it.
double broadcast_at(const Values& values, const Shape& own, const Shape& shape, std::int64_t flat) {
  std::int64_t offset = 0;
  std::int64_t stride = 1;
  for (std::size_t back = 1; back <= own.size(); ++back) {
    const std::int64_t size = shape[shape.size() - back];
    if (own[own.size() - back] != 1) offset += flat % size * stride;
    stride *= own[own.size() - back];
    flat /= size;
  }
  return values[offset];
}

TEST(ElementwiseKernel, BroadcastsLikeANaiveLoopAcrossTileBoundaries) {
  const std::vector<std::pair<Shape, Shape>> cases = {
      {{1}, {17}},          {{700, 3}, {3}},
      {{700, 3}, {700, 1}}, {{3, 2500}, {2500}},
      {{3, 2500}, {3, 1}},  {{4, 1, 5, 1}, {3, 1, 7}},
      {{}, {5, 1025}},      {{2, 1, 2, 1, 2, 1}, {3, 1, 3, 1, 3}}};
  for (const auto& [left, right] : cases) {
    const Tensor a = uniform(left);
    const Tensor b = uniform(right);
    const Tensor difference = a - b;
    const Values as = a.to_vector<double>();
    const Values bs = b.to_vector<double>();
    Values expected;
    for (std::int64_t i = 0; i < difference.numel(); ++i) {
      expected.push_back(broadcast_at(as, left, difference.shape(), i) -
                         broadcast_at(bs, right, difference.shape(), i));
    }
    EXPECT_TRUE(has_values(difference, expected)) << left << " " << right;
  }
}

TEST(ElementwiseKernel, AnElementsBitsDoNotDependOnPositionStrideOrNeighbours) {
  const Tensor x =
      cat({uniform({100}, kFloat32, -9, 9), tensor({1e9F, NAN}), uniform({98}, kFloat32)});
  using Unary = Tensor (*)(const Tensor&);
  for (const Unary f : std::initializer_list<Unary>{sin, exp, tanh, log, erf, sigmoid}) {
    const Tensor whole = f(x);
    for (std::int64_t start = 0; start < 120; start += 7) {
      EXPECT_TRUE(
          is_close(f(narrow(x, 0, start, start % 19)), narrow(whole, 0, start, start % 19)));
    }
    EXPECT_TRUE(
        is_close(f(slice(x, 0, 1, 200, {.step = 3})), slice(whole, 0, 1, 200, {.step = 3})));
  }
}

TEST(ElementwiseKernel, HalfTypesComputeInFloat32AndRoundOnce) {
  const Tensor h = tensor({0.5, 1024.0}, {.dtype = kFloat16});
  EXPECT_TRUE(has_values(h / 131072, {0x1p-18, 0x1p-7}));
  EXPECT_TRUE(has_values(h * 1e5, {49984, kInf}));
  EXPECT_EQ(to_string(h / tensor(131072)), to_string(h / 131072));
  EXPECT_TRUE(has_values(cast(tensor({257.0, 259.0}), kBFloat16), {256, 260}));
  EXPECT_TRUE(has_values(full({1}, 0.1, {.dtype = kFloat16}) == 0.1, {1}));
}

TEST(ElementwiseKernel, IntegersWrapAndNeverTrap) {
  const Tensor lowest = tensor({std::numeric_limits<int>::min()});
  EXPECT_TRUE(has_values(lowest - 1, {std::numeric_limits<int>::max()}));
  EXPECT_TRUE(has_values(lowest % -1, {0}));
  EXPECT_TRUE(has_values(tensor({7, -7, 7, -7}) % tensor({3, 3, -3, -3}), {1, 2, -2, -1}));
  EXPECT_TRUE(has_values(div(tensor({7, -7}), 2, {Rounding::kFloor}), {3, -4}));
  EXPECT_TRUE(has_values(div(tensor({7, -7}), 2, {Rounding::kTrunc}), {3, -3}));
  EXPECT_TRUE(has_values(pow(tensor({2, -1, 3}), tensor({10, -3, -1})), {1024, -1, 0}));
  EXPECT_FAILS(tensor({1}) % 0, kInvalidArgument, "remainder", "division by zero");
}

TEST(ElementwiseKernel, CastsToIntegersTruncateAndSaturate) {
  EXPECT_TRUE(has_values(cast(tensor({-1.9, 1.9, 1e30, -kInf, kNan}), kInt32),
                         {-1, 1, 2147483647, -2147483648.0, 0}));
  EXPECT_TRUE(has_values(cast(tensor({Complex(0, 1), Complex(0, 0)}), kBool), {1, 0}));
}

TEST(ElementwiseKernel, NanPropagates) {
  const Tensor x = tensor({kNan, 1.0});
  EXPECT_TRUE(has_values(relu(x), {kNan, 1}));
  EXPECT_TRUE(has_values(relu6(x), {kNan, 1}));
  EXPECT_TRUE(has_values(clamp(x, {.min = 2, .max = 3}), {kNan, 2}));
  EXPECT_TRUE(has_values(maximum(x, 5) + minimum(5, x), {kNan, 6}));
  EXPECT_TRUE(has_values(maximum(5, x) + minimum(x, 5), {kNan, 6}));
  EXPECT_TRUE(has_values(logaddexp(x, -kInf), {kNan, 1}));
}

}  // namespace
}  // namespace twingrad
