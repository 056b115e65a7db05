// Sparse kernels at sizes where their strips, pieces and threads come into play.
#include <thread>

#include "tests/support/support.h"

namespace twingrad {
namespace {

using std::int64_t;

// Row 0 and column 0 are crowded, and the last rows hold next to nothing.
SparseTensor skewed(int64_t size, int64_t draws, DType dtype) {
  const Tensor at = cast(pow(rand({2, draws}), 4) * size, kInt64);
  return sparse_coo(at, uniform({draws}, dtype), {size, size});
}

TEST(SparseKernel, ProductsAreRightAtEveryWidth) {
  manual_seed(1);
  for (const DType dtype : {kFloat32, kFloat64}) {
    const SparseTensor s = skewed(300, 6000, dtype);
    const Tensor dense = cast(to_dense(s), kFloat64);
    const double atol = dtype == kFloat32 ? 1e-4 : 1e-12;
    for (const int64_t width : {1, 2, 3, 8, 17, 33, 63, 100, 131, 530}) {
      const Tensor x = uniform({300, width}, dtype);
      const Tensor xt = transpose(x, 0, 1);
      const Tensor wide = cast(x, kFloat64);
      EXPECT_TRUE(is_close(matmul(s, x), matmul(dense, wide), 0, atol)) << width;
      EXPECT_TRUE(is_close(matmul(xt, s), matmul(transpose(wide, 0, 1), dense), 0, atol)) << width;
      EXPECT_TRUE(is_close(to_dense(masked_matmul(x, xt, s)),
                           where(dense != 0, matmul(wide, transpose(wide, 0, 1)), 0), 1e-6, atol))
          << width;
    }
  }
}

TEST(SparseKernel, ARowOfNanReachesOnlyTheEntriesThatNameIt) {
  const SparseTensor s = to_sparse_coo(tensor({{2.0F, 0.0F}, {0.0F, 0.0F}}));
  for (const int64_t width : {3, 5, 19}) {
    const Tensor x = stack({ones({width}), full({width}, kNan)});
    EXPECT_TRUE(is_close(matmul(s, x), stack({full({width}, 2.0), zeros({width})})));
    EXPECT_TRUE(
        has_values(values(masked_matmul(x, transpose(x, 0, 1), s)), {static_cast<double>(width)}));
  }
}

TEST(SparseKernel, AnInfiniteRowOfAProductLeavesTheNextAlone) {
  const SparseTensor s = to_sparse_coo(tensor({{kInf, 1.0}, {0.0, 0.0}, {2.0, 3.0}}));
  EXPECT_TRUE(has_values(matmul(s, ones({2, 1}, {kFloat64})), {kInf, 0, 5}));
  EXPECT_TRUE(has_values(matmul(s, ones({2, 2}, {kFloat64})), {kInf, kInf, 0, 0, 5, 5}));
}

TEST(SparseKernel, SoftmaxAndSumAreRightOnLongAndShortLines) {
  manual_seed(2);
  const SparseTensor s = skewed(500, 20'000, kFloat32).requires_grad_();
  const Tensor dense = cast(to_dense(s), kFloat64);
  const Tensor stored = dense != 0;
  const Tensor g = uniform({500, 500}, kFloat32);
  for (const int64_t dim : {0, 1}) {
    const Tensor logits = where(stored, dense, -1e300);
    for (const auto& [y, expected] : {std::pair(softmax(s, dim), softmax(logits, dim)),
                                      std::pair(log_softmax(s, dim), log_softmax(logits, dim))}) {
      const Tensor masked = where(stored, expected, 0);
      const GradOptions options{.grad_outputs = g, .retain_graph = true};
      EXPECT_TRUE(is_close(to_dense(y), masked, 1e-5, 1e-6));
      EXPECT_TRUE(
          is_close(values(grad(y, s, options)), values(grad(masked, s, options)), 1e-4, 1e-5));
    }
    EXPECT_TRUE(is_close(sum(s, dim), sum(dense, dim), 0, 1e-4));
  }
}

TEST(SparseKernel, MergesAreRightAcrossTheirPieces) {
  manual_seed(3);
  const SparseTensor a = skewed(400, 150'000, kFloat64);
  const SparseTensor b = skewed(400, 60'000, kFloat64);
  EXPECT_EQ((a + b).pattern(), to_sparse_coo(to_dense(a) + to_dense(b)).pattern());
  EXPECT_TRUE(all(to_dense(b - a) == to_dense(b) - to_dense(a)).item<bool>());
  EXPECT_TRUE(all(to_dense(a * b) == to_dense(a) * to_dense(b)).item<bool>());
  EXPECT_EQ((a * b).nnz(), sum(to_dense(a) * to_dense(b) != 0).item<int64_t>());
}

TEST(SparseKernel, OneLongRowDoesNotDrift) {
  constexpr int64_t kCount = 1 << 20;
  const SparseTensor row = to_sparse_csr(full({1, kCount}, 0.1F));
  const double total = static_cast<double>(0.1F) * kCount;
  EXPECT_TRUE(has_values(matmul(row, ones({kCount, 2})), {total, total}, 2e-6));
  EXPECT_TRUE(has_values(sum(row, 1), {total}, 2e-6));
  const SparseTensor one = to_sparse_coo(ones({1, 1}));
  EXPECT_TRUE(
      has_values(values(masked_matmul(to_dense(row), ones({kCount, 1}), one)), {total}, 5e-6));
}

std::vector<Tensor> sparse_computation(const SparseTensor& shared) {
  const SparseTensor a = shared.detach().requires_grad_();
  const Tensor x = sin(reshape(arange(0.0, 2000.0 * 20), {2000, 20})).requires_grad_();
  const SparseTensor corner = to_sparse_coo(tril(ones({2000, 3}), {-1990}));
  const SparseTensor both = softmax(a, 0) + transpose(log_softmax(a, 1), 0, 1) * a;
  std::vector<Tensor> results = {matmul(both, x), sum(both, 0), values(matmul(a, corner))};
  const Tensor loss = sum(sin(results[0])) + sum(sin(results[1])) + sum(sin(results[2]));
  for (const Value& g : grad(loss, {a, x})) results.push_back(g.stored());
  return results;
}

TEST(SparseKernel, TheBitsDoNotDependOnTheThreadsNorOnWhoFillsThePatternsCaches) {
  const auto fresh = [] {
    manual_seed(4);
    return skewed(2000, 150'000, kFloat32);
  };
  const ThreadsGuard one_thread(1);
  const std::vector<Tensor> alone = sparse_computation(fresh());
  const SparseTensor shared = fresh();
  std::vector<Tensor> together[2];
  std::thread other([&] {
    const ThreadsGuard two(2);
    together[0] = sparse_computation(shared);
  });
  const ThreadsGuard five(5);
  together[1] = sparse_computation(shared);
  other.join();
  for (std::size_t i = 0; i < alone.size(); ++i) {
    for (const auto& results : together) EXPECT_TRUE(all(results[i] == alone[i]).item<bool>()) << i;
  }
}

constexpr int64_t kBillion = 1'000'000'000;

TEST(SparseMemory, SoftmaxAndItsSecondDerivativeOnABillionSquaredFitIn500Megabytes) {
  manual_seed(5);
  reset_peak_memory();
  const Tensor at = randint(kBillion / 4000, {2, 1'000'000}) * 4000;
  const Tensor x = randn({1'000'000}, {.dtype = kFloat64}).requires_grad_();
  const SparseTensor s = sparse_coo(at, x, {kBillion, kBillion});
  for (const int64_t dim : {0, 1}) {
    const SparseTensor y = softmax(s, dim);
    EXPECT_NEAR(sum(y).item<double>(), static_cast<double>(unique(select(at, 0, 1 - dim)).numel()),
                1e-6);
    const SparseTensor slope = grad(sum(square(y)), s, {.create_graph = true});
    // A shift of every logit changes nothing, so the second derivatives sum to 0.
    const Tensor curvature = values(grad(sum(square(slope)), s));
    EXPECT_GT(amax(curvature).item<double>(), 0.01);
    EXPECT_NEAR(sum(curvature).item<double>(), 0, 1e-9);
  }
  EXPECT_LT(memory_stats().peak_bytes, 500'000'000);
}

TEST(SparseMemory, NoOpMindsAShapeWhoseProductOverflows) {
  constexpr int64_t kHuge = std::numeric_limits<int64_t>::max();
  const Tensor at = tensor<int64_t>({{kHuge - 1, 0, kHuge - 1}, {0, kHuge - 1, kHuge - 1}});
  const SparseTensor s =
      to_sparse_csr(sparse_coo(at, tensor({1.0, 2.0, 3.0}), {kHuge, kHuge})).requires_grad_();
  // [[0, 2], [1, 3]], with many empty rows and columns between.
  const SparseTensor y = matmul(s, s) + transpose(s, 0, 1) * s * 2;
  EXPECT_TRUE(has_values(values(y), {2, 10, 7, 29}));
  EXPECT_TRUE(has_values(values(grad(sum(y), s)), {9, 15, 21}));
  EXPECT_TRUE(has_values(values(softmax(s * 0, 0)), {0.5, 1, 0.5}));
  EXPECT_FAILS(to_dense(s), kOverflow, "to_dense");
  EXPECT_FAILS(sum(s, 0), kOverflow, "sum");
  EXPECT_FAILS(crow_indices(s), kOverflow, "crow_indices");
}

TEST(SparseMemory, TransposingAgainAndAgainKeepsNoChainOfPatterns) {
  const SparseTensor first = skewed(100, 2000, kFloat32);
  SparseTensor s = first;
  const auto bytes_after = [&](int times) {
    while (times-- > 0) s = transpose(s, 0, 1);
    return memory_stats().allocated_bytes;
  };
  const int64_t early = bytes_after(10);
  EXPECT_EQ(bytes_after(100), early);
}

}  // namespace
}  // namespace twingrad
