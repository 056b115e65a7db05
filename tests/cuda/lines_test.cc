// The op sweep's samples are short. These lines take blocks of every size, and some are cut into
// pieces.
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

TEST_F(GpuLines, DenseOpsMatchTheCpuOnWholeLinesAndPieces) {
  using Along = Tensor (*)(In, int64_t);
  const std::map<std::string, Along> ops = {
      {"sum", [](In x, int64_t dim) { return sum(x, dim); }},
      {"mean of all", [](In x, int64_t /*dim*/) { return mean(x); }},
      {"prod", [](In x, int64_t dim) { return prod(x, dim); }},
      {"amax", [](In x, int64_t dim) { return amax(round(x * 100), dim) + amin(x, dim); }},
      {"argmax", [](In x, int64_t dim) { return argmax(round(x * 100), dim); }},
      {"sort",
       [](In x, int64_t dim) { return argsort(round(x * 100), dim, {.descending = true}); }},
      // Of whole numbers, since the CPU's sum drifts over a long line where a tree does not.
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
  const std::vector<Shape> shapes = {{1, 15},     {3, 16},     {2, 33},     {1, 255},
                                     {5, 256},    {2, 529},    {1, 2049},   {1, 16384},
                                     {2, 16385},  {1, 40000},  {2, 33, 5},  {2, 256, 5},
                                     {2, 257, 5}, {1, 65, 40}, {2, 8200, 3}};
  for (const Shape& shape : shapes) {
    const Tensor x = uniform(shape, shape[1] % 2 == 0 ? kFloat64 : kFloat32, 0.97, 1.03);
    for (const auto& [name, op] : ops)
      EXPECT_TRUE(matches_cpu([f = op](In t) { return f(t, 1); }, {x})) << name << shape;
  }
}

TEST_F(GpuLines, TheGradientsOfANormsWeightAndBiasMatchTheCpus) {
  const auto norm = [](In x, In weight, In bias) {
    return layer_norm(x, {x.size(-1)}, weight, bias);
  };
  // Some shares have several rows, and the last shape's rows are cut.
  for (const Shape& shape : {Shape{0, 3}, {3, 70, 9}, {140'000, 3}, {3, 17'000}}) {
    const Tensor row = uniform({shape.back()});
    EXPECT_TRUE(matches_cpu(norm, {uniform(shape), row, sin(row)})) << shape;
  }
  const auto per_sample = [&](In x, In weight) {
    const Tensor w = detach(weight).requires_grad_();
    return vmap([&](In sample) { return grad(sum(sin(norm(sample, w, w))), w); }, x);
  };
  const Tensor x = uniform({3, 50'000, 3});
  const Tensor weight = uniform({3});
  EXPECT_TRUE(is_close(per_sample(x, weight), per_sample(x.to(cpu), weight.to(cpu)), 1e-10));
}

TEST_F(GpuLines, RowsOutsideAllSegmentsGetNoGradient) {
  const Tensor pointers =
      tensor<int64_t>({{30, 30, 700, 900}, {0, 5, 5, 5}, {1000, 1000, 1000, 1000}});
  const Tensor x = uniform({3, 1000, 2}, kFloat64, 0.97, 1.03);
  const auto f = [=](In t) { return segment_mean_csr(t, pointers.to(t.device())); };
  EXPECT_TRUE(matches_cpu(f, {x}, 2));
}

TEST_F(GpuLines, SortsUseEveryBitOfEachDType) {
  const Values edges = {3, -0.0, kInf, -1e-30, 0, kNan, -kInf, 2e9, -2e9, 3, -1, 1};
  for (const DType dtype : {kFloat32, kFloat64, kInt32, kInt64, kBool}) {
    const Tensor x = cast(reshape(tensor(edges), {3, 4}), dtype);
    for (const bool descending : {false, true}) {
      for (In lines : {x, flatten(x)}) {
        EXPECT_TRUE(is_close(argsort(lines, -1, {.descending = descending}),
                             argsort(lines.to(cpu), -1, {.descending = descending})))
            << dtype;
      }
    }
  }
  for (const int64_t size : {1, 2, 4, 5}) {
    const Tensor sums = scatter_sum(tensor({1.0, 10.0, 100.0}),
                                    tensor<int64_t>({size - 1, 0, size - 1}), {.dim_size = size});
    EXPECT_EQ(select(sums, 0, -1).item<double>(), size == 1 ? 111 : 101);
  }
}

TEST_F(GpuLines, ASparseProductTakesOperandsThatStartAnywhere) {
  const SparseTensor s = to_sparse_csr(tensor({{0.0, 2.0}, {0.0, 0.0}, {3.0, 1.0}}));
  const Tensor x = reshape(slice(arange(5.0, {kFloat64}), 0, 1, 5), {2, 2});
  EXPECT_TRUE(has_values(matmul(s, x), {6, 8, 0, 0, 6, 10}));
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

TEST_F(GpuLines, APartWhoseProductLeavesTheRangeDoesNotSpoilAScan) {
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

TEST_F(GpuLines, APartWhoseSumOverflowsDoesNotSpoilACumsum) {
  Values terms(200, 0);
  terms[0] = -0x1p1023;
  terms[64] = terms[65] = 0x1p1023;
  EXPECT_TRUE(has_values(slice(cumsum(tensor(terms), 0), 0, 65, 200), Values(135, 0x1p1023)));
}

TEST_F(GpuLines, ARecurrenceStaysAtAnUnstableFixedPoint) {
  // h = a h + (1 - a) is 1 for ever, and no step rounds.
  const Tensor factors = tensor({2.0, -1.5, 1.125, 1 + 0x1p-10});
  const Tensor turning = complex(tensor({0.75, 1.0}), tensor({0.75, -0.125}));
  for (In each : {factors, cast(factors, kFloat32), turning}) {
    for (const Shape& shape : {Shape{100, 1}, {2000, 1}, {40'000, 1}, {3000, 5}}) {
      const Tensor a = reshape(each, {-1, 1, 1}) * ones(shape, {each.dtype()});
      for (const bool reverse : {false, true}) {
        const Tensor is_first = unsqueeze(arange(shape[0]) == (reverse ? shape[0] - 1 : 0), 1);
        const Tensor h = linear_scan(a, where(is_first, 1, 1 - a), 1, {reverse});
        EXPECT_TRUE(is_close(h, ones_like(h), 0, 1e-12)) << each.dtype() << shape << reverse;
      }
    }
  }
}

TEST_F(GpuLines, AnEarlierLargeTermDoesNotHideThatLaterOnesCancel) {
  Values a(300, 3);
  Values b(300, -2);
  b[0] = 1e200;
  a[1] = 0;
  b[1] = 1;
  EXPECT_TRUE(has_values(slice(linear_scan(tensor(a), tensor(b), 0), 0, 1, 300), Values(299, 1)));
}

TEST_F(GpuLines, AnInfiniteFactorMeetsTermsOnlyOnceTheyAreAdded) {
  for (const int64_t length : {16, 3000, 40'000}) {
    for (const int64_t at : {int64_t{6}, length - 7}) {
      Values factors(length, 1);
      factors[at] = kInf;
      const Tensor x = variable(factors);
      const auto spike = [&](int64_t i) { return cast(arange(length) == i, kFloat64); };
      const auto first_slope = [&](In g) {
        return select(grad(cumprod(x, 0), x, {.grad_outputs = {g}}), 0, 0);
      };
      EXPECT_TRUE(has_values(first_slope(2 * spike(at) - spike(at + 5)), {kInf})) << length;
      EXPECT_TRUE(has_values(first_slope(spike(0) + spike(at) - spike(at + 5)), {1})) << length;
      const Tensor h = linear_scan(detach(x), 2 * spike(0) - spike(at - 1), 0);
      EXPECT_TRUE(has_values(slice(h, 0, at, length), Values(length - at, kInf))) << length;
    }
  }
}

TEST_F(GpuLines, TheFirstNanAndTheFirstTieWinAcrossLanesAndPieces) {
  Values values(50'000, 1);
  values[300] = values[513] = values[41'000] = 2;
  EXPECT_EQ(argmax(tensor(values), 0).item<int64_t>(), 300);
  values[2000] = values[2048] = values[45'000] = kNan;
  const auto [peak, row] = scatter_max(tensor(values), zeros({50'000}, {kInt64}), {.dim = 0});
  EXPECT_TRUE(has_values(peak, {kNan}));
  EXPECT_EQ(row.item<int64_t>(), 2000);
}

TEST_F(GpuLines, ASumOfNegativeZerosIsPositiveAsOnTheCpu) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    const Tensor x = full({2}, -0.0, {dtype});
    const Tensor sums = cat({stack({sum(x), mean(x)}), cumsum(x, 0),
                             scatter_sum(x, zeros({2}, {kInt64}), {.dim_size = 1})});
    EXPECT_TRUE(has_values(1 / sums, Values(5, kInf)));
    EXPECT_TRUE(has_values(1 / sum(select(x, 0, 0)), {-kInf}));
  }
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
