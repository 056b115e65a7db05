#include <cmath>
#include <set>

#include "tests/support/support.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad {
namespace {

TEST(Linalg, MatchesHandValues) {
  const Tensor a = tensor({{4.0, 2.0}, {2.0, 5.0}});
  EXPECT_TRUE(has_values(solve(a, tensor({8.0, 12.0})), {1, 2}, 1e-15));
  EXPECT_TRUE(has_values(inv(a) * 16, {5, -2, -2, 4}, 1e-15));
  EXPECT_TRUE(has_values(cholesky(a), {2, 0, 1, 2}));
  EXPECT_TRUE(has_values(det(stack({a, flip(a, 0)})), {16, -16}));
  const auto [sign, logabsdet] = slogdet(stack({flip(a, 0) * 1e200, a * 0}));
  EXPECT_TRUE(has_values(cat({sign, logabsdet}),
                         {-1, 0, std::log(16.0) + 400 * std::log(10.0), -kInf}, 1e-14));
  EXPECT_TRUE(has_values(cross(tensor({1, 2, 3}), tensor({4, 5, 6})), {-3, 6, -3}));
}

TEST(Linalg, RefusesASingularMatrixButNotABadlyScaledOne) {
  const Tensor rank_two = reshape(arange(1, 10, {.dtype = kFloat64}), {3, 3}) / 10;
  EXPECT_FAILS(inv(rank_two), kSingular, "inv", "singular");
  EXPECT_FAILS(solve(stack({eye(2), zeros({2, 2})}), ones({2})), kSingular, "solve", "matrix [1]");
  EXPECT_FAILS(cholesky(-eye(2)), kSingular, "cholesky", "positive definite");
  EXPECT_FAILS(cholesky(tensor({{4.0, 0.0}, {2.0, 3.0}})), kInvalidArgument, "cholesky",
               "symmetric");
  for (const double scale : {1e-200, 1e200}) {
    const Tensor a = (eye(2, {kFloat64}) * scale).requires_grad_();
    EXPECT_TRUE(has_values(grad(det(a), a), {scale, 0, 0, scale}, 1e-12));
  }
  EXPECT_FAILS(det(ones({2, 3})), kShape, "det", "square");
  EXPECT_FAILS(solve(eye(2), ones({3})), kShape, "solve", "2 rows");
  EXPECT_TRUE(has_values(inv(tensor({{1e-100, 0.0}, {0.0, 1e100}})), {1e100, 0, 0, 1e-100}, 1e-15));
}

TEST(Linalg, RefusesEveryExactlySingularMatrix) {
  manual_seed(3);
  for (int trial = 0; trial < 600; ++trial) {
    const std::int64_t n = trial % 50 == 0 ? 40 : 2 + trial % 7;
    const Tensor a =
        matmul(randint(-9, 10, {n, n - 1}, {kFloat64}), randint(-9, 10, {n - 1, n}, {kFloat64}));
    const Tensor b = ones({n}, {kFloat64});
    EXPECT_FAILS(solve(a, b), kSingular, "solve", "singular") << to_string(a);
    EXPECT_FAILS(solve(to_sparse_coo(a), b), kSingular, "solve", "singular") << to_string(a);
  }
}

TEST(Linalg, TheUnitsOfRowsAndColumnsCostNoDigits) {
  manual_seed(4);
  for (int trial = 0; trial < 100; ++trial) {
    const std::int64_t n = trial % 25 == 0 ? 40 : 2 + trial % 5;
    const Tensor plain = (uniform({n, n}) * (uniform({n, n}) > -0.5) +
                          2 * std::sqrt(n) * roll(eye(n, {kFloat64}), trial, 0))
                             .requires_grad_();
    const Tensor rows = exp(uniform({n, 1}) * (trial % 3 == 0 ? 0 : 60));
    const Tensor columns = exp(uniform({n}) * (trial % 3 == 1 ? 0 : 60));
    const Tensor b = uniform({n}, kFloat64, 1, 2).requires_grad_();
    const auto with_slopes = [&](const Tensor& y) {
      const std::vector<Tensor> slopes = grad(sum(sin(y)), {plain, b}, {.allow_unused = true});
      return cat({flatten(y), flatten(slopes[0]), slopes[1].defined() ? slopes[1] : b});
    };
    const auto a = [&] { return rows * plain * columns; };
    const Tensor expected = with_slopes(solve(plain, b));
    EXPECT_TRUE(
        is_close(with_slopes(solve(a(), flatten(rows) * b) * columns), expected, 1e-9, 1e-12))
        << trial;
    const SparseTensor all = to_sparse_coo(ones_like(plain));
    EXPECT_TRUE(is_close(with_slopes(solve(sparse_mask(a(), all), flatten(rows) * b) * columns),
                         expected, 1e-9, 1e-12))
        << trial;
    EXPECT_TRUE(is_close(with_slopes(slogdet(a()).logabsdet - sum(log(rows)) - sum(log(columns))),
                         with_slopes(slogdet(plain).logabsdet), 1e-9, 1e-11))
        << trial;
  }
}

TEST(Linalg, SolvesTheMatrixOnWhichPartialPivotingFails) {
  for (const std::int64_t n : {30, 60}) {
    const Tensor a = where(arange(n) == n - 1, 1, 2 * eye(n, {kFloat64}) - tril(ones({n, n})));
    const Tensor x = uniform({n});
    EXPECT_TRUE(is_close(solve(a, matmul(a, x)), x, 0, 1e-13));
    EXPECT_TRUE(
        is_close(grad(sum(solve(a, x.requires_grad_()) * sum(a, 0)), x), ones_like(x), 1e-13));
    EXPECT_TRUE(has_values(det(a), {std::ldexp(1.0, static_cast<int>(n) - 1)}, 1e-13));
  }
}

TEST(Linalg, AMatrixThatIsNotUsedMayHoldNan) {
  const auto first = [](const Tensor& t) { return select(det(t), 0, 0); };
  const Tensor batch = reshape(tensor({1.0, 2.0, 3.0, 4.0, kNan, 1.0, 1.0, 1.0}), {2, 2, 2});
  EXPECT_TRUE(has_values(sum(abs(hessian(first, batch))), {4}, 1e-14));
}

TEST(Linalg, DetsGradientKeepsItsDigitsOnAKernelMatrix) {
  const Tensor x = linspace(0, 1, 30, {kFloat64});
  const Tensor a = exp(-square(unsqueeze(x, 1) - x) / 0.01).requires_grad_();
  const Tensor d = det(a);
  const Tensor cofactors = grad(d, a);
  EXPECT_TRUE(is_close(matmul(a, cofactors) / d, eye(30, {kFloat64}), 0, 1e-6));
}

TEST(Linalg, DerivativesReuseTheFactors) {
  struct Watch : detail::Observer {
    void observe(const detail::Call& call) override {
      if (call.op.has(detail::kOnHost))
        factors.insert(call.attrs.payload.as<detail::KeptFactors>().factors);
    }
    std::set<std::shared_ptr<const void>> factors;
  };
  const std::function<Tensor(const Tensor&)> functions[] = {
      det, inv, [](const Tensor& a) { return slogdet(a).logabsdet; }};
  for (const auto& f : functions) {
    Watch watch;
    derivatives(f, (uniform({4, 4}) + 4 * eye(4)).requires_grad_(), 3);
    EXPECT_THAT(watch.factors, testing::ElementsAre(testing::NotNull()));
  }
}

// The determinant of a 3 × 3 matrix as a polynomial.
Tensor triple_product(const Tensor& a) {
  return sum(select(a, 0, 0) * cross(select(a, 0, 1), select(a, 0, 2)));
}

TEST(Linalg, DetHasItsPolynomialsDerivativesAtEveryRank) {
  const Tensor weights = uniform({3, 3});
  for (const double blurred_rank : {0.0, 1.0, 2.0, 2 + 1e-7, 3.0}) {
    const auto rank = static_cast<std::int64_t>(blurred_rank);
    const Tensor a =
        weights * (blurred_rank - rank) +
        matmul(randint(-3, 4, {3, rank}, {kFloat64}), randint(-3, 4, {rank, 3}, {kFloat64}));
    Tensor ours = det(a.requires_grad_());
    Tensor exact = triple_product(a);
    for (int order = 1; order <= 3; ++order) {
      ours = grad(sum(ours * weights), a, {.create_graph = true});
      exact = grad(sum(exact * weights), a, {.create_graph = true});
      EXPECT_TRUE(is_close(ours, exact, 1e-10, 1e-10)) << "rank " << rank << ", order " << order;
    }
  }
}

TEST(Einsum, MatchesTheOpsThatItStandsFor) {
  const Tensor a = uniform({2, 3, 3});
  const Tensor v = uniform({3});
  const auto near = [](const Tensor& x, const Tensor& y) { return is_close(x, y, 1e-13, 1e-14); };
  EXPECT_TRUE(near(einsum("bij, bjk -> bik", {a, a}), matmul(a, a)));
  EXPECT_TRUE(near(einsum("...ii", {a}), sum(diagonal(a, {0, 1, 2}), -1)));
  EXPECT_TRUE(near(einsum("cba", {a}), permute(a, {2, 1, 0})));
  EXPECT_TRUE(near(einsum("i,...ij,j->...", {v, a, v}), matmul(matmul(a, v), v)));
  EXPECT_TRUE(near(einsum("...i,...i->...i", {a, narrow(v, 0, 0, 1)}), a * select(v, 0, 0)));
  EXPECT_TRUE(near(einsum("b...,->", {a, tensor(2.0)}), 2 * sum(a)));
  EXPECT_EQ(to_string(einsum("i,i", {tensor({1, 2}), tensor({3, 4})})), "tensor(11, int32)");
}

TEST(Einsum, MakesNoLargeIntermediateWhateverTheOrderOfItsOperands) {
  const Tensor a = uniform({40, 40});
  const Tensor b = uniform({40, 40}, kFloat64, 0, 2);
  const Tensor expected = matmul(matmul(a, b), transpose(a, 0, 1));
  reset_peak_memory();
  const std::int64_t before = memory_stats().peak_bytes;
  EXPECT_TRUE(is_close(einsum("ia,jb,ab->ij", {a, a, b}), expected, 1e-12, 1e-11));
  EXPECT_TRUE(is_close(einsum("jb,ab,ia->ij", {a, b, a}), expected, 1e-12, 1e-11));
  EXPECT_TRUE(is_close(einsum("ia,kl,jb,ab,lk->ij", {a, eye(40), a, b, eye(40)}), 40 * expected,
                       1e-12, 1e-9));
  EXPECT_LT(memory_stats().peak_bytes - before, 40 * 40 * 40 * 8);
}

TEST(Einsum, RefusesAnEquationThatDoesNotFit) {
  const Tensor a = ones({2, 3});
  EXPECT_FAILS(einsum("ij,jk", {a}), kInvalidArgument, "einsum", "2 operands");
  EXPECT_FAILS(einsum("ij,jk", {a, a}), kShape, "einsum", "subscript j has the sizes 3 and 2");
  EXPECT_FAILS(einsum("i", {a}), kShape, "einsum", "does not fit");
  EXPECT_FAILS(einsum("ii", {a}), kShape, "einsum", "repeated");
  EXPECT_FAILS(einsum("ij->k", {a}), kInvalidArgument, "einsum", "subscript k");
  EXPECT_FAILS(einsum("i1", {a}), kInvalidArgument, "einsum", "letters");
}

}  // namespace
}  // namespace twingrad
