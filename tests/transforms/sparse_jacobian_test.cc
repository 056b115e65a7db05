#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor chain_residual(const Tensor& u) {
  const Tensor p = pad(u, {1, 1});
  return sin(narrow(p, 0, 0, u.numel())) + narrow(p, 0, 2, u.numel()) + exp(u);
}

// At a random point no entry of these functions vanishes, so the dense matrix shows the pattern.
testing::AssertionResult is_exact(const SparseJacobian& plan, const Tensor& x,
                                  const Tensor& dense) {
  const SparseTensor found = plan(x);
  const std::int64_t entries = sum(dense != 0).item<std::int64_t>();
  if (found.nnz() != entries)
    return testing::AssertionFailure() << found.nnz() << " entries, not " << entries;
  return is_close(to_dense(found), reshape(dense, found.shape()), 1e-12, 1e-14);
}

TEST(SparseJacobian, FindsTheExactPatternOfEachKindOfOp) {
  const Tensor index = tensor({2, 0, 2, 3});
  const Tensor w = uniform({3, 3});
  const SparseTensor s = sparse_coo(tensor({{0, 1, 3}, {1, 3, 3}}), uniform({3}), {4, 4});
  const std::vector<Function> functions = {
      [](const Tensor& x) {
        return tril(transpose(x, 0, 1)) + roll(flip(transpose(x, 0, 1), {0}), 1, 1);
      },
      [](const Tensor& x) {
        return cat({sum(x, 0), prod(x, 1), flatten(x * x.detach())});
      },
      [&](const Tensor& x) { return softmax(linear(x, w), 1) + floor(flip(x, {0})); },
      [&](const Tensor& x) { return layer_norm(softmax(x, 0), {3}); },
      [&](const Tensor& x) { return matmul(s, x); },
      [&](const Tensor& x) { return index_add(x, 0, index, index_select(x, 0, flip(index, {0}))); },
      [&](const Tensor& x) { return scatter_mul(x, index, {.dim = 0, .dim_size = 4}); },
      [&](const Tensor& x) { return scatter_logsumexp(x, index, {.dim = 0, .dim_size = 4}); },
      [](const Tensor& x) {
        return det(reshape(x, {3, 2, 2})) + norm(x, 2, 0);
      }};
  for (std::size_t k = 0; k < functions.size(); ++k) {
    const Tensor x = uniform({4, 3});
    const SparseJacobian plan = sparse_jacobian(functions[k], ones({4, 3}, {kFloat64}));
    EXPECT_TRUE(is_exact(plan, x, jacobian(functions[k], x))) << k;
  }
}

TEST(SparseJacobian, HoldsWhereValuesChooseTheElements) {
  const Tensor index = tensor({1, 0, 1, 0, 1});
  const std::vector<Function> functions = {
      [](const Tensor& x) { return relu(x) * roll(x, 1, 0); },
      [](const Tensor& x) { return where(x > 0, x, roll(x, 2, 0)); },
      [](const Tensor& x) { return sort(x).values; },
      [&](const Tensor& x) { return scatter_max(x, index, {.dim_size = 2}).values; },
      [](const Tensor& x) { return scatter_sum(x, cast(x > 0, kInt64), {.dim_size = 2}); }};
  for (const Function& f : functions) {
    const SparseJacobian plan =
        sparse_jacobian(f, zeros({5}, {kFloat64}), {.check_pattern = false});
    const Tensor x = tensor({0.3, -1.0, 2.0, 0.5, -0.2});
    EXPECT_TRUE(is_close(to_dense(plan(x)), jacobian(f, x)));
  }
}

TEST(SparseJacobian, TakesFewColoursDespiteAFullRowAndColumn) {
  const auto arrow = [](const Tensor& x) {
    return cat({chain_residual(x) * select(x, 0, 0), reshape(sum(x * x), {1})});
  };
  const Tensor x = uniform({300});
  const SparseJacobian plan = sparse_jacobian(arrow, x);
  EXPECT_LE(plan.colors(), 5);
  EXPECT_TRUE(is_exact(plan, x, jacobian(arrow, x)));
  EXPECT_EQ(sparse_jacobian(chain_residual, x).colors(), 3);

  const auto full = [](const Tensor& at) { return softmax(at, 0); };
  EXPECT_TRUE(is_exact(sparse_jacobian(full, x), x, jacobian(full, x)));
}

TEST(SparseHessian, FollowsTheEdgesOfAGraph) {
  const Tensor from = tensor({0, 1, 2, 5});
  const Tensor to = tensor({1, 2, 3, 4});
  const auto energy = [&](const Tensor& x) {
    return mean(square(norm(index_select(x, 0, from) - index_select(x, 0, to), 2, 1) - 1));
  };
  const Tensor x = uniform({6, 2});
  EXPECT_TRUE(is_exact(sparse_hessian(energy, x), x, hessian(energy, x)));
}

TEST(SparseJacobian, IsDifferentiableAndRunsUnderVmapAndCompile) {
  const Tensor x = uniform({5});
  const SparseJacobian plan = sparse_jacobian(chain_residual, x);
  const auto entries = [&](const Tensor& at) { return plan(at).values(); };
  EXPECT_TRUE(gradcheck(entries, x).ok());
  EXPECT_TRUE(is_close(vmap(entries, stack({x, -x})), stack({entries(x), entries(-x)}), 1e-14));
  const auto compiled = compile(entries);
  compiled(x);
  EXPECT_TRUE(is_close(compiled(-x), entries(-x), 1e-14));
}

TEST(SparseJacobian, FollowsWhatTheFunctionCapturesFromCallToCall) {
  double scale = 1;
  const Tensor index = tensor({0, 1});
  const auto f = [&](const Tensor& x) { return scale * index_select(x, 0, index); };
  const Tensor x = uniform({3});
  const SparseJacobian plan = sparse_jacobian(f, x);
  scale = 3;
  index.copy_(tensor({2, 0}));
  EXPECT_TRUE(has_values(to_dense(plan(x)), {0, 0, 3, 3, 0, 0}));
}

TEST(SparseJacobian, NoticesAChangedIndexHoweverSmallItsEntry) {
  const Tensor index = tensor({0, 1, 2});
  SparseTensor matrix = to_sparse_csr(eye(3, {kFloat64}));
  const auto f = [&](const Tensor& x) {
    return x + 1e-12 * index_select(x, 0, index) + 1e-13 * matmul(matrix, x);
  };
  const Tensor x = uniform({3});
  const SparseJacobian jac = sparse_jacobian(f, x);
  EXPECT_EQ(&jac(x).pattern().shape(), &jac.pattern().shape());
  index.copy_(tensor({2, 1, 2}));
  EXPECT_TRUE(is_close(to_dense(jac(x)), jacobian(f, x), 1e-15, 0));
  index.copy_(tensor({0, 1, 2}));
  matrix = to_sparse_csr(flip(eye(3, {kFloat64}), 0));
  EXPECT_TRUE(is_close(to_dense(jac(x)), jacobian(f, x), 1e-15, 0));
}

TEST(SparseJacobian, SeesAMissingEntryInAnyColumn) {
  const Tensor x = uniform({40});
  for (std::int64_t column = 1; column < 40; ++column) {
    const auto f = [=](const Tensor& v) {
      return v + pad(slice(v, 0, column, column + 1), {0, 39});
    };
    const SparseJacobian jac = sparse_jacobian(f, x, {.pattern = to_sparse_csr(eye(40)).pattern()});
    EXPECT_FAILS(jac(x), kInvalidArgument, "sparse_jacobian", "outside the pattern");
  }
}

TEST(SparseJacobian, AGivenPatternAllowsBranchesAndIsChecked) {
  const auto f = [](const Tensor& x) {
    return sum(x).item<double>() > 0 ? x * x : x * roll(x, 1, 0);
  };
  const Tensor x = tensor({1.0, 2.0, 3.0});
  EXPECT_FAILS(sparse_jacobian(f, x), kNotCompilable, "item", "sparse_jacobian");
  const SparsePattern diagonal = to_sparse_coo(eye(3)).pattern();
  const SparseJacobian plan = sparse_jacobian(f, x, {.pattern = diagonal});
  EXPECT_TRUE(has_values(plan(x).values(), {2, 4, 6}));
  EXPECT_FAILS(plan(-x), kInvalidArgument, "sparse_jacobian", "outside the pattern");
  EXPECT_FAILS(plan(ones({4})), kShape, "sparse_jacobian", "made for shape [3]");
  EXPECT_FAILS(sparse_jacobian(sin, ones({2}), {.pattern = diagonal}), kShape, "sparse_jacobian");

  const SparseJacobian narrow_plan = sparse_jacobian(chain_residual, x, {.pattern = diagonal});
  const auto entries = [&](const Tensor& at) { return narrow_plan(at).values(); };
  EXPECT_TRUE(has_values(vmap(entries, unsqueeze(x, 0)), {kNan, kNan, kNan}));
}

TEST(SparseJacobian, ALargeOrInfiniteEntryHidesNoMissingOneInOtherRows) {
  const Tensor from = tensor({0, 2, 4});
  Tensor to = tensor({1, 3, 5});
  const Tensor stiffness = tensor({1e12F, 1.0F, 1.0F});
  const auto energy = [&](const Tensor& x) {
    return sum(stiffness * square(index_select(x, 0, from) - index_select(x, 0, to)));
  };
  const Tensor x = uniform({6}, kFloat32);
  const SparseJacobian plan = sparse_hessian(energy, x);
  to = tensor({1, 5, 3});
  EXPECT_TRUE(is_close(to_dense(plan(x)), hessian(energy, x), 1e-6));

  const auto coupled = [](const Tensor& at) { return sqrt(at) + roll(at, 1, 0); };
  const Tensor point = tensor({0.0, 1.0, 4.0});
  EXPECT_FAILS(sparse_jacobian(coupled, point, {.pattern = to_sparse_coo(eye(3)).pattern()})(point),
               kInvalidArgument, "sparse_jacobian", "outside the pattern");
}

TEST(SparseJacobian, CancellationRaisesNoAlarm) {
  const std::vector<Function> functions = {
      [](const Tensor& x) { return softmax(x * 12, 1); },
      [](const Tensor& x) { return (x + 3e4) / (x + 30001); },
      [](const Tensor& x) { return exp(-x - 100) * roll(x, 1, 0); },
      [](const Tensor& x) { return square(sin(x)) + square(cos(x)); }};
  const Tensor x = uniform({20, 3}, kFloat32);
  for (const Function& f : functions) {
    const SparseJacobian found = sparse_jacobian(f, x, {.check_pattern = false});
    const SparseJacobian given = sparse_jacobian(f, x, {.pattern = found.pattern()});
    EXPECT_TRUE(is_close(given(x).values(), found(x).values()));
    const auto entries = [&](const Tensor& at) { return given(at).values(); };
    EXPECT_FALSE(any(isnan(vmap(entries, unsqueeze(x, 0)))).item<bool>());
  }
}

TEST(SparseJacobian, TakesRowsFromACustomBackwardAndAPatternFromItsComposite) {
  const auto kernel = [](const Tensor& x) { return x * x; };
  const auto backward = [](CustomCall& call) { return (2 * call.input(0) * call.grad()).detach(); };
  const Tensor x = tensor({1.0, 2.0, 3.0});
  const SparseJacobian hidden = sparse_jacobian(custom_op("hidden", {kernel, {}, backward}), x);
  EXPECT_EQ(hidden.pattern().nnz(), 9);
  EXPECT_TRUE(has_values(to_dense(hidden(x)), {2, 0, 0, 0, 4, 0, 0, 0, 6}));
  EXPECT_TRUE(has_values(
      sparse_jacobian(custom_op("open", {kernel, kernel, backward}), x)(x).values(), {2, 4, 6}));

  const auto steps = [](const Tensor& at) { return round(at); };
  const CustomOp through =
      custom_op("through", {{}, steps, [](CustomCall& call) { return call.grad(); }});
  EXPECT_TRUE(has_values(to_dense(sparse_jacobian(through, x)(x)), {1, 0, 0, 0, 1, 0, 0, 0, 1}));
}

TEST(SparseJacobian, OfAConstantOrOfNothingIsEmpty) {
  const auto constant = [](const Tensor& /*x*/) { return ones({2}); };
  EXPECT_EQ(sparse_jacobian(constant, ones({3}))(ones({3})).shape(), Shape({2, 3}));
  EXPECT_EQ(sparse_jacobian(sin, ones({0}))(ones({0})).nnz(), 0);
}

}  // namespace
}  // namespace twingrad
