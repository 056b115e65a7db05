#include "tests/support/support.h"

namespace twingrad {
namespace {

// Folds the dims in `mask` of a 3-D tensor one element at a time.
Values naive(const Tensor& x, unsigned mask, const std::function<double(double, double)>& fold) {
  const Shape& s = x.shape();
  const auto kept = [&](int d, std::int64_t n) { return (mask >> d & 1U) != 0 ? 0 : n; };
  const auto size = [&](int d) { return kept(d, s[d] - 1) + 1; };
  Values out(size(0) * size(1) * size(2), kNan);
  std::int64_t i = 0;
  for (const double value : x.to_vector<double>()) {
    double& slot = out[(kept(0, i / s[2] / s[1]) * size(1) + kept(1, i / s[2] % s[1])) * size(2) +
                       kept(2, i % s[2])];
    slot = std::isnan(slot) ? value : fold(slot, value);
    ++i;
  }
  return out;
}

TEST(ReduceKernel, MatchesANaiveLoopOverEverySetOfDims) {
  for (const Shape& shape : {Shape{5, 7, 2}, Shape{5, 7, 4}, Shape{3, 5, 7}, Shape{2, 70, 33},
                             Shape{1, 3, 2100}, Shape{1100, 2, 3}}) {
    for (const DType dtype : {kFloat32, kFloat64, kInt64}) {
      const Tensor x = cast(round(uniform(shape, kFloat64, -99, 99)), dtype);
      for (unsigned mask = 1; mask < 8; ++mask) {
        Dims dims;
        for (int d = 0; d < 3; ++d) {
          if ((mask >> d & 1U) != 0) dims.push_back(d);
        }
        SCOPED_TRACE(to_string(shape) + to_string(dims) + to_string(dtype));
        EXPECT_TRUE(has_values(sum(x, dims), naive(x, mask, std::plus())));
        EXPECT_TRUE(has_values(amax(x, dims),
                               naive(x, mask, [](double a, double b) { return std::max(a, b); })));
        EXPECT_TRUE(has_values(amin(x, dims),
                               naive(x, mask, [](double a, double b) { return std::min(a, b); })));
        const Tensor signs = cast(where(x < 0, -1, 1), dtype);
        EXPECT_TRUE(has_values(prod(signs, dims), naive(signs, mask, std::multiplies())));
      }
    }
  }
}

TEST(ReduceKernel, LongSumsDoNotDrift) {
  const Tensor tenths = full({5'000'000, 2}, 0.1);
  const double tenth = 0.1F;
  EXPECT_TRUE(has_values(sum(tenths), {1e7 * tenth}, 1e-6));
  EXPECT_TRUE(has_values(sum(tenths, 0), {5e6 * tenth, 5e6 * tenth}, 1e-6));
  EXPECT_TRUE(has_values(select(cumsum(flatten(tenths), 0), 0, -1), {1e7 * tenth}, 1e-6));
  EXPECT_TRUE(has_values(sum(ones({1024}, {.dtype = kBFloat16})), {1024}));
  EXPECT_TRUE(has_values(mean(full({100'000}, 3, {.dtype = kFloat16})), {3}));
}

TEST(ReduceKernel, APartialSumMayOverflowIfTheResultDoesNot) {
  const float large = 0x1p127F;
  EXPECT_TRUE(has_values(mean(tensor({{large, large}, {1.0F, 2.0F}}), 1), {large, 1.5}));
  EXPECT_TRUE(has_values(sum(tensor({large, -large, large, -large, large})), {large}));
  EXPECT_TRUE(has_values(sum(tensor({large, large})), {kInf}));
}

TEST(ReduceKernel, NanWinsFromAnyPosition) {
  for (std::int64_t position = 0; position < 90; ++position) {
    const Tensor x = where(arange(90) == position, kNan, uniform({90}, kFloat32));
    EXPECT_TRUE(has_values(stack({amax(x), amin(x)}), {kNan, kNan})) << position;
  }
}

TEST(ReduceKernel, NanStaysInItsOwnShortRow) {
  for (std::int64_t width = 1; width <= 5; ++width) {
    for (std::int64_t position = 0; position < 19 * width; ++position) {
      const Tensor x = reshape(where(arange(19 * width) == position, kNan, 1.0), {19, width});
      Values expected(19, 1);
      expected[position / width] = kNan;
      for (const Tensor& y : {amax(x, 1), amin(x, 1), prod(x, 1), mean(x, 1)})
        EXPECT_TRUE(has_values(y, expected)) << width << " " << position;
    }
  }
}

TEST(ReduceKernel, NothingReducesToTheIdentity) {
  const Tensor empty = zeros({2, 0});
  EXPECT_TRUE(
      has_values(cat({sum(empty, 1), prod(empty, 1), mean(empty, 1)}), {0, 0, 1, 1, kNan, kNan}));
  EXPECT_TRUE(has_values(cat({any(empty, 1), all(empty, 1)}), {0, 0, 1, 1}));
  EXPECT_EQ(amax(empty, 0).shape(), Shape{0});
  EXPECT_FAILS(amax(empty, 1), kShape, "amax", "no element");
}

}  // namespace
}  // namespace twingrad
