#include "tests/support/support.h"

namespace twingrad {
namespace {

// Whole numbers, so that every order of summation gives the same bits.
Tensor whole(const Shape& shape, DType dtype, bool by_columns = false) {
  if (by_columns) return transpose(whole({shape[1], shape[0]}, dtype), 0, 1);
  const Tensor values = randint(-4, 5, shape, {.dtype = kFloat64});
  return cast(is_complex(dtype) ? complex(values, randint(-4, 5, shape)) : values, dtype);
}

Tensor by_definition(const Tensor& a, const Tensor& b) {
  return cast(sum(unsqueeze(a, -1) * unsqueeze(b, -3), -2), a.dtype());
}

TEST(MatmulKernel, MatchesItsDefinitionAtEveryEdgeOfATile) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const std::int64_t m : {1, 5, 8, 13}) {
      for (const std::int64_t n : {1, 3, 8, 16, 17, 33, 48, 50, 64, 71}) {
        for (const std::int64_t k : {1, 20, 300}) {
          const Tensor a = whole({m, k}, dtype, n % 2 == 0);
          const Tensor b = whole({k, n}, dtype, k != 20);
          const Tensor bias = whole({n}, dtype);
          SCOPED_TRACE(to_string(Shape{m, n, k}));
          EXPECT_TRUE(is_close(matmul(a, b), by_definition(a, b)));
          EXPECT_TRUE(is_close(linear(a, transpose(b, 0, 1), bias), by_definition(a, b) + bias));
        }
      }
    }
  }
}

TEST(MatmulKernel, ShortRowsTimesAColumnAreRightOnAnyStrides) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const std::int64_t m : {1, 7, 16, 37, 200'001}) {
      for (const std::int64_t k : {1, 2, 3, 4, 5}) {
        const Tensor b = slice(whole({k, 2}, dtype), 1, 0, 1);
        const Tensor bias = whole({1}, dtype);
        const auto layer = [&](const Tensor& a) {
          return abs(linear(a, transpose(b, 0, 1), bias));
        };
        for (const Tensor& a : {whole({m, k}, dtype), whole({m, k}, dtype, true),
                                slice(whole({m, k + 1}, dtype), 1, 1, k + 1)}) {
          SCOPED_TRACE(to_string(Shape{m, k}));
          EXPECT_TRUE(is_close(matmul(a, b), by_definition(a, b)));
          EXPECT_TRUE(is_close(layer(a), abs(by_definition(a, b) + bias)));
          EXPECT_TRUE(is_close(compile(layer)(a), layer(a)));
        }
      }
    }
  }
}

TEST(MatmulKernel, ManySmallMatricesAreRightOnAnyStrides) {
  for (const DType dtype : {kFloat32, kFloat64, kComplex128}) {
    for (const Shape& mnk : {Shape{3, 3, 3}, Shape{2, 1, 4}, Shape{1, 4, 2}, Shape{5, 3, 6}}) {
      const Tensor a = whole({7, 300, mnk[0], mnk[2]}, dtype);
      const Tensor b = transpose(whole({300, mnk[1], mnk[2]}, dtype), 1, 2);
      EXPECT_TRUE(is_close(matmul(a, b), by_definition(a, b))) << mnk;
    }
  }
}

// Too large for the caches, and too thin for a BLAS.
TEST(MatmulKernel, TallDeepAndWideProductsAreRight) {
  for (const DType dtype : {kFloat32, kFloat64}) {
    for (const Shape& mnk :
         {Shape{9000, 3, 17}, Shape{4300, 32, 8}, Shape{7, 16, 9000}, Shape{540, 270, 261}}) {
      for (const bool by_columns : {false, true}) {
        const Tensor a = whole({mnk[0], mnk[2]}, dtype, by_columns);
        const Tensor b = whole({mnk[2], mnk[1]}, dtype, !by_columns && mnk[0] > 7);
        const Tensor bias = whole({mnk[1]}, dtype);
        const Tensor v = whole({mnk[1], 1}, dtype);
        EXPECT_TRUE(is_close(by_definition(linear(a, transpose(b, 0, 1), bias), v),
                             by_definition(a, by_definition(b, v)) + sum(bias * flatten(v))))
            << mnk;
      }
    }
  }
}

// (a b) v = a (b v), where the right side needs only the small products tested above.
TEST(MatmulKernel, LargeProductsAreRightByEveryMethod) {
  for (const int threads : {1, num_threads(), 5}) {
    const ThreadsGuard guard(threads);
    for (const DType dtype : {kFloat32, kFloat64, kComplex64, kComplex128, kInt32, kInt64}) {
      const std::int64_t size = is_floating(dtype) ? 500 : 70;
      const Tensor a = whole({size + 1, size}, dtype, threads == 1);
      const Tensor b = whole({size + 3, size}, dtype);
      const Tensor bias = whole({size + 3}, dtype);
      const Tensor v = whole({size + 3, 1}, dtype);
      const Tensor expected =
          by_definition(a, by_definition(transpose(b, 0, 1), v)) + sum(bias * flatten(v));
      EXPECT_TRUE(is_close(by_definition(linear(a, b, bias), v), expected)) << dtype;
    }
  }
}

TEST(MatmulKernel, BatchesBroadcastAndStridesMayBeAnything) {
  const Tensor a = slice(whole({2, 1, 6, 8}, kFloat16), 3, 0, 8, {.step = 2});
  const Tensor b = broadcast_to(whole({3, 1, 5}, kFloat16), {3, 4, 5});
  EXPECT_TRUE(is_close(matmul(a, b), by_definition(a, b)));
  EXPECT_TRUE(has_values(matmul(tensor({1, 2}), tensor({3, 4})), {11}));
  EXPECT_TRUE(has_values(matmul(ones({2, 0}), ones({0, 1})), {0, 0}));
  EXPECT_TRUE(has_values(linear(ones({2, 0}), ones({1, 0}), full({1}, 7.0)), {7, 7}));
}

TEST(MatmulKernel, InfinityStaysInItsOwnRowAndColumn) {
  const Tensor a = tensor({{kInf, 1.0}, {1.0, 1.0}});
  EXPECT_TRUE(has_values(matmul(a, a), {kInf, kInf, kInf, 2}));
}

TEST(Matmul, RefusesOperandsThatDoNotFit) {
  EXPECT_FAILS(matmul(ones({2, 3}), ones({2, 3})), kShape, "matmul", "inner sizes 3 and 2");
  EXPECT_FAILS(matmul(ones({2, 1, 1}), ones({3, 1, 1})), kShape, "matmul", "broadcast");
  EXPECT_FAILS(matmul(ones({2}), tensor({1.0, 2.0})), kDType, "matmul", "float32 and float64");
  EXPECT_FAILS(matmul(ones({}), ones({1})), kShape, "matmul", "rank");
  EXPECT_FAILS(linear(ones({2, 3}), ones({4, 3}), ones({3})), kShape, "linear", "bias");
}

}  // namespace
}  // namespace twingrad
