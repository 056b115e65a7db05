// Each factorization against the identity that defines it, on both sides of the size at which
// LAPACK takes over.
#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

class Decomposition : public testing::TestWithParam<std::tuple<DType, std::int64_t>> {
 protected:
  static Tensor drawn(const Shape& shape) {
    const Tensor real = uniform(shape);
    return is_complex(std::get<0>(GetParam())) ? real + uniform(shape) * Complex(0, 1) : real;
  }
  static Tensor dagger(const Tensor& a) { return conj(transpose(a, -1, -2)); }
  static testing::AssertionResult agree(const Tensor& a, const Tensor& b) {
    return is_close(a, broadcast_to(cast(b, a.dtype()), a.shape()), 1e-10, 1e-10);
  }
  static testing::AssertionResult is_orthonormal(const Tensor& q) {
    return agree(matmul(dagger(q), q), eye(q.size(-1)));
  }

  const std::int64_t n = std::get<1>(GetParam());
};

TEST_P(Decomposition, SolversUndoAProduct) {
  const Tensor a = drawn({2, n, n}) + 2 * std::sqrt(n) * eye(n);
  const Tensor x = drawn({2, n, 3});
  EXPECT_TRUE(agree(solve(a, matmul(a, x)), x));
  EXPECT_TRUE(agree(solve(to_sparse_coo(a[0]), matmul(a[0], x[0])), x[0]));
  EXPECT_TRUE(agree(matmul(inv(a), a), eye(n)));
  EXPECT_TRUE(agree(solve(tril(a), matmul(tril(a), x)), x));
  EXPECT_TRUE(agree(solve_triangular(a, matmul(triu(a), x), {.upper = true}), x));
  EXPECT_TRUE(agree(solve_triangular(a, matmul(dagger(x), tril(a)), {.left = false}), dagger(x)));
  EXPECT_TRUE(agree(det(matmul(a, a)) / square(det(a)), tensor(1)));
}

TEST_P(Decomposition, CholeskyFactorsAndSolves) {
  const Tensor root = drawn({n, n});
  const Tensor a = matmul(root, dagger(root)) + eye(n);
  const Tensor x = drawn({n, 2});
  const Tensor lower = cholesky(a);
  EXPECT_TRUE(is_close(lower, tril(lower)));
  EXPECT_TRUE(agree(matmul(lower, dagger(lower)), a));
  EXPECT_TRUE(agree(cholesky_solve(matmul(a, x), lower), x));
  EXPECT_TRUE(agree(cholesky_solve(matmul(a, x), cholesky(a, {true}), {true}), x));
  EXPECT_TRUE(agree(solve(to_sparse_csr((a + dagger(a)) / 2), matmul(a, x)), x));
}

TEST_P(Decomposition, EighGivesRisingValuesAndOrthonormalVectors) {
  const Tensor half = drawn({2, n, n});
  const Tensor a = half + dagger(half);
  const auto [values, vectors] = eigh(a);
  EXPECT_TRUE(is_orthonormal(vectors));
  EXPECT_TRUE(agree(matmul(a, vectors), vectors * unsqueeze(values, -2)));
  EXPECT_TRUE(is_close(values, sort(values).values));
  EXPECT_TRUE(agree(eigvalsh(triu(a), {Triangle::kUpper}), values));
}

TEST_P(Decomposition, QrAndSvdRebuildTallAndWideMatrices) {
  for (const Shape& shape : {Shape{n + 3, n}, Shape{n, n + 3}}) {
    const Tensor a = drawn(shape);
    for (const bool is_full : {false, true}) {
      const auto [q, r] = qr(a, {is_full ? QrMode::kComplete : QrMode::kReduced});
      EXPECT_TRUE(is_orthonormal(q));
      EXPECT_TRUE(is_close(r, triu(r)));
      EXPECT_TRUE(agree(matmul(q, r), a));
      const auto [u, s, vh] = svd(a, {is_full});
      EXPECT_TRUE(is_orthonormal(u));
      EXPECT_TRUE(is_orthonormal(dagger(vh)));
      EXPECT_TRUE(agree(matmul(u[{kAll, Slice(0, n)}] * s, vh[Slice(0, n)]), a));
      EXPECT_TRUE(agree(svdvals(a), sort(s, 0, {.descending = true}).values));
    }
  }
}

TEST_P(Decomposition, PinvMeetsPenrosesConditionsAtALowRank) {
  const Tensor a = matmul(drawn({n + 2, n / 2}), drawn({n / 2, n}));
  const Tensor p = pinv(a);
  EXPECT_TRUE(agree(matmul(a, matmul(p, a)), a));
  EXPECT_TRUE(agree(matmul(p, matmul(a, p)), p));
  EXPECT_TRUE(agree(matmul(a, p), dagger(matmul(a, p))));
  EXPECT_TRUE(agree(matmul(p, a), dagger(matmul(p, a))));
  const Tensor b = drawn({n + 2, 1});
  EXPECT_TRUE(agree(lstsq(a, b), matmul(p, b)));
}

TEST_P(Decomposition, SecondDerivativesPassTheVerifier) {
  const Tensor b = drawn({n, 2});
  const auto f = [&](const Tensor& a) {
    const Tensor lower = cholesky(matmul(a, dagger(a)) + n * eye(n));
    return std::vector<Tensor>{cholesky_solve(b, lower), qr(a + n * eye(n)).q, svdvals(a),
                               eigvalsh(a + dagger(a))};
  };
  const CheckReport report = gradcheck(f, {drawn({n, n})}, {.order = 2});
  EXPECT_TRUE(report.ok()) << report;
}

INSTANTIATE_TEST_SUITE_P(SmallAndLarge, Decomposition,
                         testing::Combine(testing::Values(kFloat64, kComplex128),
                                          testing::Values(3, 33)));

TEST(Spectrum, CoincidentValuesKeepTheirGradientAndTheVectorsHaveNone) {
  const Tensor turn = qr(uniform({3, 3})).q;
  const Tensor a = matmul(turn * tensor({2.0, 2.0, 5.0}), transpose(turn, 0, 1)).requires_grad_();
  const auto is_all_nan = [](const Tensor& x) { return has_values(x, Values(9, kNan)); };
  EXPECT_TRUE(is_close(grad(sum(square(eigh(a).eigenvalues)), a), 2 * a, 0, 1e-13));
  EXPECT_TRUE(is_close(grad(sum(square(svd(a).s)), a), 2 * a, 0, 1e-13));

  // The true gradient is all ones, and dropping the terms 0 / 0 would give another.
  const auto [values, vectors] = eigh(a);
  EXPECT_TRUE(is_all_nan(grad(sum(matmul(vectors * values, transpose(vectors, 0, 1))), a)));
  const auto [u, s, vh] = svd(a);
  EXPECT_TRUE(is_all_nan(grad(sum(matmul(u * s, vh)), a)));
  const Tensor slope = grad(sum(square(eigvalsh(a))), a, {.create_graph = true});
  EXPECT_TRUE(is_all_nan(grad(sum(slope * uniform({3, 3})), a)));
}

TEST(Spectrum, PinvNeedsNoDistinctValues) {
  const Tensor a = eye(3, 2, {kFloat64}).requires_grad_();
  EXPECT_TRUE(has_values(grad(sum(pinv(a)), a), {-1, -1, -1, -1, 1, 1}, 1e-14));
}

TEST(Spectrum, AnErrorNamesItsCause) {
  const Tensor spoilt = tensor({{1.0, kNan}, {kNan, 1.0}});
  EXPECT_FAILS(eigh(spoilt), kNotConverged, "eigh", "NaN");
  EXPECT_FAILS(svd(spoilt), kNotConverged, "svd", "NaN");
  const Tensor lopsided = tensor({{0.0, 1.0}, {5.0, 1.0}});
  EXPECT_FAILS(eigh(lopsided), kInvalidArgument, "eigh", "symmetric");
  EXPECT_FAILS(solve_triangular(lopsided, lopsided, {}), kSingular, "solve_triangular", "diagonal");
  EXPECT_FAILS(cholesky_solve(lopsided, lopsided), kInvalidArgument, "cholesky_solve", "triang");
}

TEST(MatrixExp, OfAGeneratorIsARotation) {
  const Tensor angle = variable({40});
  const Tensor turn = matrix_exp(angle * tensor({{0.0, -1.0}, {1.0, 0.0}}));
  const double c = std::cos(40);
  const double s = std::sin(40);
  EXPECT_TRUE(has_values(turn, {c, -s, s, c}, 1e-13));
  EXPECT_TRUE(has_values(grad(turn[{1, 0}], angle), {c}, 1e-13));
}

TEST(MatrixExp, KeepsSlowModesBesideFastOnesAndInAnyUnits) {
  const double c = std::cos(1);
  const double s = std::sin(1);
  for (const double k : {1e9, 1e200}) {
    EXPECT_TRUE(
        has_values(matrix_exp(tensor({{0.0, 1 / k}, {-k, 0.0}})), {c, s / k, -s * k, c}, 1e-14));
    EXPECT_TRUE(has_values(matrix_exp(tensor({{0.0, k}, {0.0, 0.0}})), {1, k, 0, 1}));
    EXPECT_TRUE(has_values(matrix_exp(tensor({{-k, 0.0}, {k, -1.0}})),
                           {0, 0, std::exp(-1) * k / (k - 1), std::exp(-1)}, 1e-13));
  }
  EXPECT_TRUE(has_values(matrix_exp(tensor({{-300.0}})), {std::exp(-300)}, 1e-12));
}

TEST(LeastSquares, HasItsGradientAtAnyScale) {
  for (const double unit : {1e-160, 1.0, 1e200}) {
    const Tensor a = (tensor({{1.0}, {2.0}}) * unit).requires_grad_();
    EXPECT_TRUE(has_values(grad(sum(lstsq(a, tensor({1.0, 3.0}) * unit)), a) * unit, {-0.36, -0.52},
                           1e-14));
  }
}

TEST(SparseSolve, ASymmetricMatrixNeedNotBeDefinite) {
  EXPECT_TRUE(has_values(solve(to_sparse_csr(tensor({{1.0, 2.0}, {2.0, 1.0}})), tensor({5.0, 4.0})),
                         {1, 2}, 1e-15));
}

}  // namespace
}  // namespace twingrad
