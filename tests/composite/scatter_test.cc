#include <array>
#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;

constexpr Reduce kReductions[] = {Reduce::kSum, Reduce::kMul, Reduce::kMean, Reduce::kMin,
                                  Reduce::kMax};

int64_t draw(int64_t low, int64_t high) { return randint(low, high, {}).item<int64_t>(); }

// A source of [lines, rows, columns], and an index of [lines, rows] or [1, rows].
struct Problem {
  // Sizes lie on both sides of a pack, a piece and a thread's share. Odd groups stay empty, and one
  // group often takes half the rows.
  explicit Problem(int seed) {
    manual_seed(seed);
    const int64_t lines = draw(1, 4);
    const int64_t rows = std::array<int64_t, 4>{0, 9, 700, 6000}[seed % 4] + draw(0, 3);
    const Shape index_shape{seed % 3 == 0 ? lines : 1, rows};
    size = 2 * draw(1, 40);
    index = where(rand(index_shape) < draw(0, 2) / 2.0, 0, 2 * randint(size / 2, index_shape));
    // Small whole numbers tie often, and sum exactly in any order.
    src = randint(-3, 4, {lines, rows, std::array<int64_t, 5>{1, 3, 8, 17, 40}[seed % 5]},
                  {.dtype = std::array{kFloat32, kFloat64, kInt32}[seed / 4 % 3]});
  }

  // The values and the args, one element at a time.
  std::pair<Values, Values> naive(const Tensor& source, Reduce how) const {
    const int64_t rows = source.size(1);
    const int64_t columns = source.size(2);
    const Values x = source.to_vector<double>();
    const auto keys = broadcast_to(index, {source.size(0), rows}).to_vector<int64_t>();
    Values y(source.size(0) * size * columns, how == Reduce::kMul ? 1 : 0);
    Values arg(y.size(), static_cast<double>(rows));
    Values counts(y.size());
    for (int64_t i = 0; i < source.numel(); ++i) {
      const int64_t at = (i / columns / rows * size + keys[i / columns]) * columns + i % columns;
      const bool wins = counts[at]++ == 0 || (how == Reduce::kMax ? x[i] > y[at] : x[i] < y[at]);
      if (how == Reduce::kMul) y[at] *= x[i];
      if (how == Reduce::kSum || how == Reduce::kMean) y[at] += x[i];
      if ((how == Reduce::kMin || how == Reduce::kMax) && wins) {
        y[at] = x[i];
        arg[at] = static_cast<double>(i / columns % rows);  // NOLINT(bugprone-integer-division)
      }
    }
    for (std::size_t at = 0; how == Reduce::kMean && at < y.size(); ++at) {
      y[at] /= std::max(counts[at], 1.0);
      if (is_integer(source.dtype())) y[at] = std::floor(y[at]);
    }
    return {y, arg};
  }

  Tensor src;
  Tensor index;
  int64_t size;
};

class ScatterKernel : public testing::TestWithParam<int> {};
INSTANTIATE_TEST_SUITE_P(Seeds, ScatterKernel, testing::Range(0, 36));

TEST_P(ScatterKernel, ScatterAndBothSegmentFormsEqualANaiveLoop) {
  const Problem p(GetParam());
  const auto [sorted, order] = sort(p.index, 1);
  const Tensor pointers =
      searchsorted(sorted, broadcast_to(arange(p.size + 1), {sorted.size(0), p.size + 1}));
  const Tensor by_group = broadcast_to(unsqueeze(order, 2), p.src.shape());
  for (const Reduce how : kReductions) {
    SCOPED_TRACE(to_string(p.src.shape()) + std::to_string(static_cast<int>(how)));
    const Tensor src = how == Reduce::kMul ? cast(where(p.src < 0, -1, 1), p.src.dtype()) : p.src;
    const auto [values, arg] = p.naive(src, how);
    const Tensor scattered = scatter(src, p.index, {.dim = 1, .dim_size = p.size, .reduce = how});
    EXPECT_TRUE(has_values(scattered, values, 1e-7));
    EXPECT_EQ(scattered.dtype(), src.dtype());
    if (how == Reduce::kMul) continue;
    const Tensor lined = gather(src, 1, by_group);
    EXPECT_TRUE(
        is_close(segment_coo(lined, sorted, {.dim_size = p.size, .reduce = how}), scattered));
    EXPECT_TRUE(is_close(segment_csr(lined, pointers, {.reduce = how}), scattered));
    EXPECT_TRUE(is_close(gather_csr(scattered, pointers), gather_coo(scattered, sorted)));
    if (how != Reduce::kMin && how != Reduce::kMax) continue;
    const auto extreme = how == Reduce::kMax ? scatter_max : scatter_min;
    EXPECT_TRUE(has_values(extreme(src, p.index, {.dim = 1, .dim_size = p.size}).indices, arg));
  }
}

// Every kernel, forward and backward, with the results side by side.
Tensor all_results(const Tensor& x, const Tensor& index) {
  const Tensor near_one = 1 + x / 500;
  std::vector<Tensor> results;
  for (const Tensor& y : {scatter_mul(near_one, index, {1}), scatter_mean(x, index, {1}),
                          scatter_max(x, index, {1}).values, scatter_min(x, index, {1}).values,
                          scatter_std(x, index, {1}), scatter_logsumexp(x, index, {1}),
                          scatter_softmax(x, index, {1}), scatter_log_softmax(x, index, {1})}) {
    const Tensor cotangent = reshape(sin(arange(y.numel())), y.shape());
    results.push_back(flatten(y));
    results.push_back(flatten(grad(y, x, {.grad_outputs = cotangent})));
  }
  return cat(results);
}

TEST_P(ScatterKernel, TwinsAgreeAndBitsDoNotDependOnTheThreads) {
  const Problem p(GetParam());
  const Shape shape{p.src.size(0), p.src.size(1), std::min<int64_t>(p.src.size(2), 9)};
  const Tensor x =
      randn(shape, {.dtype = GetParam() % 2 == 0 ? kFloat64 : kFloat32, .requires_grad = true});
  const auto with = [&](int threads, Backward path) {
    const ThreadsGuard count(threads);
    const BackwardGuard guard(path);
    return all_results(x, p.index);
  };
  EXPECT_TRUE(all(with(1, Backward::kBoth) == with(3, Backward::kKernel)).item<bool>());
}

TEST(Scatter, TheSoftmaxFamilyAndStdEqualTheDenseOpsOnEachGroup) {
  const Tensor x = uniform({300, 3}, kFloat64, -9, 9);
  const Tensor index = arange(900) % 3;
  const Tensor flat = flatten(x);
  EXPECT_TRUE(is_close(scatter_softmax(flat, index), flatten(softmax(x, 0)), 1e-13));
  EXPECT_TRUE(is_close(scatter_log_softmax(flat, index), flatten(log_softmax(x, 0)), 1e-13));
  EXPECT_TRUE(is_close(scatter_logsumexp(flat, index), logsumexp(x, 0), 1e-14));
  EXPECT_TRUE(is_close(scatter_std(flat * 1e200, index), twingrad::std(x, 0) * 1e200, 1e-13));
}

TEST(Scatter, AnIndexThatVariesAlongLaterDimsGroupsEachElement) {
  const auto [values, arg] =
      scatter_max(tensor({{1, 5}, {3, 2}, {4, 9}}), tensor({{0, 1}, {0, 0}, {2, 1}}), {0});
  EXPECT_TRUE(is_close(values, tensor({{3, 2}, {0, 9}, {4, 0}})));
  EXPECT_TRUE(is_close(arg, tensor({{1, 1}, {3, 2}, {2, 3}})));
}

class ScatterOnPath : public testing::TestWithParam<Backward> {
  BackwardGuard path_{GetParam()};
};

INSTANTIATE_TEST_SUITE_P(AllPaths, ScatterOnPath, testing::ValuesIn(kPaths),
                         [](const auto& info) { return std::to_string(info.index); });

TEST_P(ScatterOnPath, AProductIsExactAtZerosAndKeepsInfinityInItsGroup) {
  const Tensor x = variable({0, kInf, 0, 2, 7});
  const Tensor y = scatter_mul(x, tensor({0, 1, 0, 1, 0}));
  const Tensor g = grad(sum(y), x, {.create_graph = true});
  EXPECT_TRUE(has_values(g, {0, 2, 0, kInf, 0}));
  const Tensor h = grad(select(g, 0, 0), x);
  EXPECT_TRUE(has_values(index_select(h, 0, tensor({0, 2, 4})), {0, 7, 0}));

  const Tensor long_group = where(arange(1000) == 700, 0, ones({1000})).requires_grad_();
  EXPECT_TRUE(
      is_close(grad(scatter_mul(long_group, tensor({0})), long_group), arange(1000) == 700));
}

TEST_P(ScatterOnPath, ExtremesKeepInfinityAndTheFirstNanAndInitialWinsTies) {
  const Tensor x = variable({-kInf, 1, kNan, kNan, 2, 2, 5});
  const Tensor index = tensor({0, 1, 1, 1, 2, 2, 4});
  const auto [values, arg] = scatter_max(x, index);
  EXPECT_TRUE(has_values(cat({values, arg}), {-kInf, kNan, 2, 0, 5, 0, 2, 4, 7, 6}));
  EXPECT_TRUE(has_values(grad(sum(values), x), {1, 0, 1, 0, 1, 0, 1}));
  const Tensor initial = variable({0, 0, 2, 3, kNan});
  const auto [least, least_arg] = scatter_min(x, index, {.initial = initial});
  EXPECT_TRUE(has_values(cat({least, least_arg}), {-kInf, kNan, 2, 3, kNan, 0, 2, 7, 7, 7}));
  EXPECT_TRUE(has_values(grad(sum(least), initial), {0, 0, 1, 1, 1}));
}

TEST_P(ScatterOnPath, DegenerateGroupsHaveZeroDerivatives) {
  const Tensor index = tensor({0, 0, 0, 2});
  const auto spread = [&](const Tensor& x) { return scatter_std(x, index); };
  EXPECT_TRUE(has_values(cat(derivatives(spread, variable({0.1, 0.1, 0.1, 5}), 3)), Values(12, 0)));
  const Tensor masked = variable({-kInf, -kInf, -kInf, 5});
  const auto total = [&](const Tensor& x) { return scatter_logsumexp(x, index); };
  EXPECT_TRUE(has_values(total(masked), {-kInf, 0, 5}));
  EXPECT_TRUE(has_values(cat(derivatives(total, masked, 2)), {0, 0, 0, 1, 0, 0, 0, 0}));
  EXPECT_TRUE(has_values(grad(sum(total(masked)), masked), {0, 0, 0, 1}));
  // Whole pieces of a large group are masked out, far above its one number.
  const Tensor lone = where(arange(500) == 300, -1e4, -kInf);
  EXPECT_TRUE(is_close(scatter_softmax(lone, tensor({0})), arange(500) == 300));
}

TEST_P(ScatterOnPath, SegmentsHaveSecondDerivativesAndSkipUncoveredElements) {
  const auto f = [](const Tensor& x) { return sum(square(segment_sum_csr(x, tensor({1, 3})))); };
  EXPECT_TRUE(has_values(hessian(f, tensor({kNan, 1.0, 2.0})), {0, 0, 0, 0, 2, 2, 0, 2, 2}));
}

TEST(Scatter, SumsAndCountsAreKeptInWiderTypes) {
  const Tensor one_group = tensor({0});
  EXPECT_TRUE(has_values(scatter_mean(full({70'000}, 3, {.dtype = kFloat16}), one_group), {3}));
  EXPECT_TRUE(
      has_values(scatter_mean(full({4}, 2'000'000'000, {.dtype = kInt32}), one_group), {2e9}));
  EXPECT_TRUE(has_values(scatter_sum(full({3'000'000}, 0.1), one_group), {3e5}, 2e-6));
}

TEST(Scatter, AOneDimIndexIsNeverExpandedToTheSource) {
  const Tensor src = ones({64, 1000, 16});
  const Tensor index = arange(1000) % 10;
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  scatter_sum(src, index, {.dim = 1});
  EXPECT_LT(memory_stats().peak_bytes - before, src.numel() / 8);
}

TEST(Scatter, BadIndicesAndPointersAreNamedWithTheirPosition) {
  const Tensor x = ones({3});
  EXPECT_FAILS(scatter_sum(x, tensor({0, 9, 1}), {.dim_size = 8}), kIndex, "scatter_sum",
               "index[1] is 9, but dim_size is 8; indices must lie in [0, 8)");
  EXPECT_FAILS(scatter_max(x, tensor({0, 1, -1})), kIndex, "scatter_max", "index[2] is -1");
  EXPECT_FAILS(segment_mean_coo(x, tensor({0, 2, 1})), kIndex, "segment_mean_coo",
               "index[2] is 1, after 2");
  EXPECT_FAILS(segment_csr(x, tensor({0, 2, 1})), kIndex, "segment_csr", "indptr[2] is 1, after 2");
  EXPECT_FAILS(segment_max_csr(x, tensor({0, 4})), kIndex, "segment_max_csr", "indptr[1] is 4");
  EXPECT_FAILS(gather_coo(x, tensor({0, 3})), kIndex, "gather_coo", "index[1] is 3");
  EXPECT_FAILS(gather_csr(x, tensor({0, 3})), kShape, "gather_csr", "needs 4 pointers");
  EXPECT_FAILS(scatter(x, tensor({0, 1})), kShape, "scatter", "does not fit");
  EXPECT_FAILS(scatter(x, x), kDType, "scatter", "int64");
  EXPECT_FAILS(scatter_mean(x, tensor({0}), {.initial = x}), kInvalidArgument, "scatter_mean",
               "initial");
  EXPECT_FAILS(scatter_sum(x, tensor({0}), {.initial = x, .dim_size = 2}), kShape, "scatter_sum",
               "initial");
  EXPECT_FAILS(scatter_softmax(tensor({1}), tensor({0})), kDType, "scatter_softmax");
}

}  // namespace
}  // namespace twingrad
