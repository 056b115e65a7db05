// The softmax family and sums along dense rows and over groups, at the sizes where their kernels
// change method. The expected values come from plain loops.
#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;

// For [rows, width] elements: line `index[row] * width + column` of `groups * width`.
struct Expected {
  Expected(const Tensor& source, const Tensor& cotangent, const Tensor& index, int64_t groups) {
    const Values x = source.to_vector<double>();
    const Values g = cotangent.to_vector<double>();
    const auto keys = index.to_vector<int64_t>();
    const std::size_t width = x.size() / keys.size();
    const auto line = [&](std::size_t i) { return keys[i / width] * width + i % width; };
    sums.resize(groups * width);
    Values totals = sums;
    Values weighted = sums;
    Values incoming = sums;
    for (std::size_t i = 0; i < x.size(); ++i) {
      sums[line(i)] += x[i];
      totals[line(i)] += std::exp(x[i]);
      weighted[line(i)] += g[i] * std::exp(x[i]);
      incoming[line(i)] += g[i];
    }
    for (const double total : totals) log_totals.push_back(total == 0 ? 0 : std::log(total));
    for (std::size_t i = 0; i < x.size(); ++i) {
      shares.push_back(std::exp(x[i]) / totals[line(i)]);
      shares_grad.push_back(shares[i] * (g[i] - weighted[line(i)] / totals[line(i)]));
      log_shares.push_back(x[i] - log_totals[line(i)]);
      log_shares_grad.push_back(g[i] - shares[i] * incoming[line(i)]);
    }
  }

  void check(const Tensor& x, const Tensor& g, const Tensor& softmax, const Tensor& log_softmax,
             const Tensor& logsumexp) const {
    const double tolerance = x.dtype() == kFloat32 ? 1e-5 : 1e-13;
    const auto is = [=](const Tensor& y, const Values& values) {
      return has_values(y, values, tolerance, tolerance);
    };
    EXPECT_TRUE(is(softmax, shares));
    EXPECT_TRUE(is(log_softmax, log_shares));
    EXPECT_TRUE(is(logsumexp, log_totals));
    EXPECT_TRUE(is(grad(softmax, x, {.grad_outputs = g}), shares_grad));
    EXPECT_TRUE(is(grad(log_softmax, x, {.grad_outputs = g}), log_shares_grad));
    EXPECT_TRUE(is(grad(sum(logsumexp), x), shares));
  }

  Values sums;
  Values log_totals;
  Values shares;
  Values shares_grad;
  Values log_shares;
  Values log_shares_grad;
};

// With a power of 4, the first groups are large and some of the last are empty.
Tensor drawn_index(int64_t rows, int64_t groups, int power) {
  return cast(groups * pow(uniform({rows}, kFloat64, 0, 1), power), kInt64);
}

TEST(LinesKernel, DenseRowsAreRightAtEveryLength) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t length : {1, 2, 3, 5, 8, 11, 16, 23, 25, 47, 64, 1100}) {
      SCOPED_TRACE(length);
      const int64_t rows = 2 + 2500 / length;
      const Tensor x = uniform({rows, length}, dtype, -4, 4).requires_grad_();
      const Tensor g = uniform(x.shape(), dtype);
      const Expected expected(x, g, repeat_interleave(arange(rows), length), rows);
      expected.check(x, g, softmax(x, 1), log_softmax(x, 1), logsumexp(x, 1));

      const Tensor labels = arange(rows) % length;
      const Tensor chosen = cast(unsqueeze(labels, 1) == arange(length), kFloat64);
      const Tensor loss = cross_entropy(x, labels) * rows;
      EXPECT_TRUE(is_close(loss, -sum(flatten(chosen) * tensor(expected.log_shares)), 1e-5, 1e-13));
      EXPECT_TRUE(
          is_close(flatten(grad(loss, x)), tensor(expected.shares) - flatten(chosen), 0, 1e-5));
    }
  }
}

TEST(LinesKernel, GroupsAreRightAtEveryWidthAndSkew) {
  constexpr int64_t kRows = 600;
  constexpr int64_t kGroups = 150;
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const int64_t width : {1, 3, 8, 16, 17, 59}) {
      for (const int power : {1, 4}) {
        SCOPED_TRACE(to_string(Shape{width, power}));
        const Tensor x = uniform({kRows, width}, dtype, -4, 4).requires_grad_();
        const Tensor g = uniform(x.shape(), dtype);
        const Tensor index = drawn_index(kRows, kGroups, power);
        const Expected expected(x, g, index, kGroups);
        expected.check(x, g, scatter_softmax(x, index, {0, kGroups}),
                       scatter_log_softmax(x, index, {0, kGroups}),
                       scatter_logsumexp(x, index, {0, kGroups}));
        EXPECT_TRUE(has_values(scatter_sum(x, index, {.dim = 0, .dim_size = kGroups}),
                               expected.sums, 1e-5, 1e-5));
      }
    }
  }
}

TEST(LinesKernel, ExtremeValuesStayOnTheirOwnLine) {
  const Tensor pairs = tensor(
      {{kNan, 0.0}, {1e30, 1e30}, {kInf, 0.0}, {-kInf, 0.0}, {-kInf, -kInf}, {-900.0, -900.0}});
  const Tensor halves =
      tensor({{kNan, kNan}, {0.5, 0.5}, {kNan, kNan}, {0.0, 1.0}, {kNan, kNan}, {0.5, 0.5}});
  const Tensor totals = tensor({kNan, 1e30, kInf, 0.0, -kInf, std::log(2.0) - 900});
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor x = cast(pairs, dtype);
    EXPECT_TRUE(is_close(softmax(x, 1), halves));
    EXPECT_TRUE(is_close(logsumexp(x, 1), totals, 1e-6));
    for (const int64_t width : {1, 3, 16}) {
      const auto as_rows = [width](const Tensor& y) {
        return repeat_interleave(reshape(y, {-1, 1}), width, 1);
      };
      const Tensor source = as_rows(transpose(x, 0, 1));
      const Tensor index = arange(12) % 6;
      EXPECT_TRUE(is_close(scatter_softmax(source, index, {0}), as_rows(transpose(halves, 0, 1))));
      EXPECT_TRUE(is_close(scatter_logsumexp(source, index, {0}), as_rows(totals), 1e-6));
    }
  }
}

TEST(LinesKernel, ACrowdedGroupNeitherDriftsNorLosesItsInfinity) {
  constexpr int64_t kRows = 1 << 18;
  const Tensor index = arange(kRows) % 2;
  for (const auto& [dtype, tolerance] : {std::pair(kFloat32, 1e-6), std::pair(kFloat64, 1e-15)}) {
    const Tensor tenths = full({kRows}, 0.1, {dtype});
    const double total = select(tenths, 0, 0).item<double>() * kRows / 2;
    EXPECT_TRUE(has_values(scatter_sum(tenths, index), {total, total}, tolerance));
    EXPECT_TRUE(has_values(scatter_sum(where(arange(kRows) == 5, kInf, tenths), index),
                           {total, kInf}, tolerance));
  }
}

TEST(LinesKernel, AGatherBeyondTheCachesHasEveryRow) {
  const Tensor index = randint(1000, {200'000});
  const Tensor columns = arange(32, {kFloat32});
  const Tensor x = reshape(arange(32'000, {kFloat32}), {1000, 32});
  EXPECT_TRUE(all(index_select(x, 0, index) == 32 * unsqueeze(index, 1) + columns).item<bool>());
}

TEST(LinesKernel, TheBitsDoNotDependOnTheThreads) {
  for (const int64_t width : {1, 3, 8}) {
    const int64_t rows = 200'000 / width;
    const Tensor x = uniform({rows, width}, kFloat32).requires_grad_();
    const Tensor index = drawn_index(rows, rows / 10, 1);
    const SparseTensor s = sparse_coo(stack({drawn_index(rows, 3000, 4), index}),
                                      uniform({rows}, kFloat32), {3000, rows});
    const auto with_threads = [&](int count) {
      const ThreadsGuard guard(count);
      const Tensor y = softmax(index_select(x, 0, index) * scatter_softmax(x, index, {0}), 1);
      return cat({flatten(grad(sum(y * x), x)), flatten(matmul(softmax(s, 1), x))});
    };
    EXPECT_TRUE(all(with_threads(1) == with_threads(5)).item<bool>()) << width;
  }
}

}  // namespace
}  // namespace twingrad
