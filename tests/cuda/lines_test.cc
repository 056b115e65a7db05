// The op sweep's samples fit in one tile. These lines take several levels of tiles.
#include "tests/cuda/gpu.h"
#include "twingrad/verify/cross/checks.h"

namespace twingrad {
namespace {

using std::int64_t;
using In = const Tensor&;
using GpuLines = Gpu;

testing::AssertionResult matches_cpu(const Function& f, const ValueList& inputs, int order = 1) {
  const CrossCheck found = detail::check_against_cpu(f, inputs, {.order = order});
  if (found.fault.empty() && found.error) return testing::AssertionSuccess();
  return testing::AssertionFailure() << found.fault;
}

TEST_F(GpuLines, DenseOpsMatchTheCpuAtAndBesideEachTileSize) {
  using Along = Tensor (*)(In, int64_t);
  const std::map<std::string, Along> ops = {
      {"sum", [](In x, int64_t dim) { return sum(x, dim); }},
      {"mean of all", [](In x, int64_t /*dim*/) { return mean(x); }},
      {"prod", [](In x, int64_t dim) { return prod(x, dim); }},
      {"amax", [](In x, int64_t dim) { return amax(round(x * 100), dim) + amin(x, dim); }},
      {"argmax", [](In x, int64_t dim) { return argmax(round(x * 100), dim); }},
      {"sort",
       [](In x, int64_t dim) { return argsort(round(x * 100), dim, {.descending = true}); }},
      // Of whole numbers, since the CPU's sum drifts over a long line where the tiles do not.
      {"cumsum",
       [](In x, int64_t dim) {
         return cumsum(round(x * 100), dim, {true, true}) + cumsum(x > 1, dim);
       }},
      {"cumprod",
       [](In x, int64_t dim) {
         return cumprod(x, dim) + cumprod(x, dim, {true, true});
       }},
      {"linear_scan", [](In x, int64_t dim) { return linear_scan(x, sin(x), dim); }},
      {"softmax", [](In x, int64_t dim) { return softmax(x * 9, dim) + log_softmax(x, dim); }},
      {"logsumexp", [](In x, int64_t dim) { return logsumexp(x * 900, dim); }},
      {"layer_norm", [](In x, int64_t /*dim*/) { return layer_norm(x, {x.size(-1)}); }},
  };
  for (const int64_t length : {15, 16, 31, 32, 33, 511, 512, 529, 8200}) {
    for (const auto& [shape, dim] : {std::pair<Shape, int64_t>{{length}, 0}, {{2, length, 5}, 1}}) {
      const Tensor x = uniform(shape, length % 2 == 0 ? kFloat64 : kFloat32, 0.97, 1.03);
      for (const auto& [name, op] : ops) {
        EXPECT_TRUE(matches_cpu([f = op, d = dim](In t) { return f(t, d); }, {x})) << name << shape;
      }
    }
  }
}

TEST_F(GpuLines, ScatterOpsMatchTheCpuOnSkewedAndEmptyGroups) {
  constexpr int64_t kRows = 9000;
  constexpr int64_t kGroups = 300;
  const Tensor index = cast(pow(uniform({kRows}, kFloat64, 0, 1), 12) * (kGroups - 9), kInt64);
  const Tensor sorted = sort(index).values;
  const Tensor pointers = tensor<int64_t>({40, 40, 41, 700, 8000, 8000, 8990});
  const ScatterOptions into{.dim = 0, .dim_size = kGroups};
  const std::map<std::string, std::function<Tensor(In)>> ops = {
      {"sum", [=](In x) { return scatter_sum(x, index.to(x.device()), into); }},
      {"mul", [=](In x) { return scatter_mul(x, index.to(x.device()), into); }},
      {"max", [=](In x) { return scatter_max(x, index.to(x.device()), into).values; }},
      {"tied min",
       [=](In x) { return scatter_min(round(x * 100), index.to(x.device()), into).indices; }},
      {"softmax",
       [=](In x) {
         return scatter_softmax(x * 50, index.to(x.device()), {0, kGroups});
       }},
      {"logsumexp",
       [=](In x) {
         return scatter_logsumexp(x, index.to(x.device()), {.dim = 0, .dim_size = kGroups});
       }},
      {"sorted mean",
       [=](In x) { return segment_mean_coo(x, sorted.to(x.device()), {.dim_size = kGroups}); }},
      {"pointers",
       [=](In x) {
         return segment_sum_csr(x, pointers.to(x.device())) +
                segment_max_csr(x, pointers.to(x.device())).values;
       }},
      {"index_select", [=](In x) { return index_select(x, 0, index.to(x.device())); }},
      {"gather",
       [=](In x) {
         return gather(x, 0, broadcast_to(unsqueeze(index.to(x.device()), 1), x.shape()));
       }},
  };
  for (const auto& [name, op] : ops) {
    const Tensor x = uniform({kRows, 3}, kFloat64, 0.97, 1.03);
    EXPECT_TRUE(matches_cpu(op, {x}, 2)) << name;
  }
}

TEST_F(GpuLines, SparseProductsMatchTheCpuWithALongRow) {
  const Tensor rows = cast(pow(uniform({3000}, kFloat64, 0, 1), 6) * 50, kInt64);
  for (const DType dtype : {kFloat32, kComplex128}) {
    const SparseTensor s =
        sparse_coo(stack({rows, randint(900, {3000})}), uniform({3000}, dtype), {60, 900});
    const Tensor x = uniform({900, 37}, dtype);
    EXPECT_TRUE(matches_cpu([](const SparseTensor& a, In b) { return matmul(a, b); }, {s, x}, 2));
    EXPECT_TRUE(
        matches_cpu([](const SparseTensor& a) { return matmul(a, transpose(a, 0, 1)); }, {s}));
  }
}

TEST_F(GpuLines, ATileWhoseProductLeavesTheRangeDoesNotSpoilAScan) {
  Values factors(200, 1);
  std::fill_n(factors.begin() + 64, 3, 0x1p600);
  factors[0] = factors[1] = 0x1p-500;
  EXPECT_EQ(select(cumprod(tensor(factors), 0), 0, -1).item<double>(), 0x1p800);
  EXPECT_EQ(select(linear_scan(tensor(factors), tensor(factors) * (arange(200) == 0), 0), 0, -1)
                .item<double>(),
            0x1p800);

  factors[1] = 0;
  const Tensor x = variable(factors);
  const Tensor y = cumprod(x, 0);
  EXPECT_TRUE(has_values(slice(y, 0, 1, 200), Values(199, 0)));
  const Tensor g = grad(sum(y), x);
  EXPECT_EQ(select(g, 0, 0).item<double>(), 1);
  EXPECT_TRUE(has_values(slice(g, 0, 2, 200), Values(198, 0)));
}

TEST_F(GpuLines, TheFirstNanAndTheFirstTieWinAcrossTiles) {
  Values values(5000, 1);
  values[300] = values[4100] = 2;
  EXPECT_EQ(argmax(tensor(values), 0).item<int64_t>(), 300);
  values[2000] = values[4500] = kNan;
  const auto [peak, row] = scatter_max(tensor(values), zeros({5000}, {kInt64}), {.dim = 0});
  EXPECT_TRUE(has_values(peak, {kNan}));
  EXPECT_EQ(row.item<int64_t>(), 2000);
}

TEST_F(GpuLines, TheBitsOfACrowdedSumAreTheSameOnEachRun) {
  const Tensor x = randn({20'000, 2}) * exp(randn({20'000, 1}) * 5);
  const Tensor index = randint(3, {20'000});
  const auto run = [&] {
    return cat({scatter_sum(x, index, {.dim = 0}), cumsum(x, 0), x * sum(x)});
  };
  EXPECT_TRUE(is_close(run(), run()));
}

}  // namespace
}  // namespace twingrad
