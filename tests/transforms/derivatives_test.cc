#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

// x₀² x₁, whose gradient is (2 x₀ x₁, x₀²) and whose Hessian is [[2 x₁, 2 x₀], [2 x₀, 0]].
Tensor cubic(const Tensor& x) { return square(select(x, 0, 0)) * select(x, 0, 1); }
Tensor running(const Tensor& x) { return cumprod(x, 0); }

TEST(Transforms, GiveHandValuesOnEveryPath) {
  const Tensor x = tensor({3.0, 5.0});
  const Tensor v = tensor({1.0, 10.0});
  for (const Backward path : kPaths) {
    const TransformOptions options{.backward = path};
    const auto [value, gradient] = value_and_grad(cubic, x, options);
    EXPECT_TRUE(has_values(cat({flatten(value), gradient}), {45, 30, 9}));
    EXPECT_FALSE(value.requires_grad() || gradient.requires_grad());
    EXPECT_TRUE(has_values(vjp(running, x, v, options).derivative, {51, 30}));
    EXPECT_TRUE(has_values(jvp(running, x, v, options).derivative, {1, 35}));
    EXPECT_TRUE(has_values(hvp(cubic, x, v, options).derivative, {70, 6}));
    EXPECT_TRUE(is_close(jacobian(running, x, options), tensor({{1, 0}, {5, 3}})));
    EXPECT_TRUE(is_close(hessian(cubic, x, options), tensor({{10, 6}, {6, 0}})));
  }
}

TEST(Transforms, TakeListsWithUnusedRepeatedAndIntegerInputs) {
  const auto f = [](const Tensor& a, const Tensor& b, const Tensor& /*unused*/, const Tensor& i) {
    return std::pair(index_select(a, 0, i) * sum(b), i);
  };
  const Tensor x = variable({2, 3});
  const std::vector<Tensor> inputs = {x, x, ones({1}), tensor({1})};
  const auto blocks = jacobian(f, inputs);
  EXPECT_TRUE(has_values(cat({blocks[0][0], blocks[0][1], blocks[0][2]}, 1), {0, 5, 3, 3, 0}));
  EXPECT_FALSE(blocks[0][3].defined() || blocks[1][0].defined());
  const auto tangents = jvp(f, inputs, {ones({2}), Tensor(), Tensor(), Tensor()}).derivative;
  EXPECT_TRUE(has_values(tangents[0], {5}));
  EXPECT_FALSE(x.grad().defined());
}

TEST(Transforms, NestAndReachCapturedWeightsWithoutBeingAsked) {
  const Function slope = [](const Tensor& x) { return jvp(sin, x, ones_like(x)).derivative; };
  EXPECT_TRUE(has_values(jacobian(slope, tensor(1.0)), {-std::sin(1.0)}, 1e-15));
  EXPECT_TRUE(gradcheck([](const Tensor& x) { return hessian(cubic, exp(x)); }, uniform({2})).ok());

  const Tensor w = variable({3});
  const auto scaled = [&](const Tensor& x) { return sum(w * x * x); };
  value_and_grad(scaled, tensor(2.0)).derivative.backward();
  EXPECT_TRUE(has_values(w.grad(), {4}));
  const NoGradGuard no_grad;
  EXPECT_EQ(to_string(value_and_grad(scaled, tensor(2.0)).derivative), "tensor(12, float64)");
}

TEST(Transforms, ForwardModeFollowsComplexAndNonHolomorphicFunctions) {
  const auto f = [](const Tensor& z) { return z * z + conj(z); };
  const Complex z(1, 2);
  const Complex t(3, -1);
  EXPECT_TRUE(
      is_close(jvp(f, tensor(z), tensor(t)).derivative, tensor(2.0 * z * t + std::conj(t))));
}

TEST(Transforms, ConstantAndEmptyResultsAreZeros) {
  EXPECT_TRUE(has_values(hessian([](const Tensor& x) { return sum(x); }, ones({2})), {0, 0, 0, 0}));
  EXPECT_TRUE(has_values(
      jvp([](const Tensor&) { return ones({1}); }, ones({2}), ones({2})).derivative, {0}));
  EXPECT_EQ(jacobian([](const Tensor& x) { return slice(x, 0, 0, 0); }, ones({2})).shape(),
            (Shape{0, 2}));
}

TEST(Transforms, RefuseMismatchedArguments) {
  const Tensor x = ones({2});
  EXPECT_FAILS(value_and_grad(sin, x), kShape, "value_and_grad", "one real number");
  EXPECT_FAILS(jvp(sin, x, ones({3})), kShape, "jvp", "tangent");
  EXPECT_FAILS(vjp(sin, {x}, {x, x}), kInvalidArgument, "vjp", "2 cotangents");
  EXPECT_FAILS(jacobian(sin, cast(x, kComplex64)), kDType, "jacobian");
  EXPECT_FAILS(hessian(sin, tensor({1})), kDType, "hessian", "floating");
}

TEST(Jacobian, ColumnsAndRowsGiveTheSameBlocks) {
  const Tensor t = uniform({7});
  const Tensor p = uniform({2}, kFloat32);
  const Tensor q = uniform({});
  const auto f = [&](const Tensor& a, const Tensor& b, const Tensor& /*unused*/) {
    return std::tuple(exp(select(a, 0, 1) * t) * b, sum(a), argmax(a));
  };
  const auto blocks = jacobian(f, {p, q, ones({2})});
  const Tensor growth = exp(select(p, 0, 1) * t);
  EXPECT_TRUE(is_close(blocks[0][0], cast(stack({0 * t, growth * t * q}, 1), kFloat32), 1e-6));
  EXPECT_TRUE(is_close(blocks[0][1], growth, 1e-14));
  EXPECT_TRUE(is_close(blocks[0][2], zeros({7, 2})));
  EXPECT_TRUE(has_values(blocks[1][0], {1, 1}));
  EXPECT_FALSE(blocks[2][0].defined());
  EXPECT_EQ(blocks[0][0].dtype(), kFloat32);
  EXPECT_TRUE(blocks[0][0].is_contiguous());
}

TEST(Jacobian, ATallOneRunsHooksAndKeepsMaskedRowsAtZero) {
  const auto hooked = [](const Tensor& x) {
    const Tensor y = x * 1;
    y.register_hook([](const Tensor& g) { return g * 10; });
    return cat({y, y});
  };
  EXPECT_TRUE(has_values(jacobian(hooked, tensor({1.0})), {10, 10}));
  const auto masked = [](const Tensor& x) { return tensor({0.0, 0.0}) * sqrt(x); };
  EXPECT_TRUE(has_values(jacobian(masked, tensor({0.0})), {0, 0}));
}

TEST(ForwardMode, AFlatSlopeAbsorbsAnInfiniteTangentAsInReverseMode) {
  const Tensor t = tensor({0.0, 1.0, 2.0});
  const Tensor x = tensor({2.0});
  const std::vector<Function> curves = {[&](const Tensor& p) { return exp(-p / t); },
                                        [&](const Tensor& p) { return 1 / (1 + pow(p / t, 2.5)); },
                                        [&](const Tensor& p) { return sigmoid(p * (log(t) - 1)); }};
  for (const Function& f : curves) {
    std::vector<Tensor> rows(3);
    for (int k = 0; k < 3; ++k) rows[k] = vjp(f, x, select(eye(3), 0, k)).derivative;
    const Tensor expected = cat(rows);
    ASSERT_TRUE(has_values(select(expected, 0, 0), {0}));
    const auto tangent = [&](const Tensor& v) { return jvp(f, x, v).derivative; };
    for (const Tensor& found :
         {tangent(x / 2), vmap(tangent, ones({1, 1})), jacobian(f, x),
          sparse_jacobian(f, x)(x).values(), taylor(f, x, x / 2, 3)[1], laplacian(f, x).gradient})
      EXPECT_TRUE(is_close(flatten(found), expected, 1e-14));
  }
}

TEST(Jacobian, PassesThroughNestedCheckpointsEitherWay) {
  const auto inner = [](const Tensor& x) { return sin(x) * x; };
  // A sparse plan takes other ops while something is being recorded.
  const SparseJacobian slopes = sparse_jacobian(exp, ones({3}));
  const auto outer = [=](const Tensor& x) { return tanh(checkpoint(inner, slopes(x).values())); };
  const Tensor x = uniform({3});
  for (const std::int64_t copies : {1, 2}) {
    const auto plain = [&](const Tensor& at) {
      return repeat_interleave(tanh(inner(exp(at))), copies);
    };
    const auto saving = [&](const Tensor& at) {
      return repeat_interleave(checkpoint(outer, at), copies);
    };
    EXPECT_TRUE(is_close(jacobian(saving, x), jacobian(plain, x), 1e-14));
    EXPECT_TRUE(is_close(taylor(saving, x, x, 3)[3], taylor(plain, x, x, 3)[3], 1e-14));
  }
}

TEST(ForwardMode, ACheckpointCutsItsPeakMemory) {
  const Tensor x = uniform({1 << 14});
  const auto block = [](Tensor h) {
    for (int k = 0; k < 10; ++k) h = sin(h);
    return h;
  };
  const auto peak_of = [&](bool saves) {
    const auto f = [&](Tensor h) {
      for (int k = 0; k < 20; ++k) h = saves ? checkpoint(block, h) : block(h);
      return h;
    };
    reset_peak_memory();
    jvp(f, x, x);
    return memory_stats().peak_bytes - memory_stats().allocated_bytes;
  };
  EXPECT_LT(4 * peak_of(true), peak_of(false));
}

TEST(ForwardMode, GivesResultsOfTheirOwnThatDetachStops) {
  const Tensor v = tensor({1.0, 2.0});
  const auto f = [](const Tensor& x) { return std::pair(x + 1, x * x.detach()); };
  const std::vector<Tensor> tangents = jvp(f, {tensor({3.0, 4.0})}, {v}).derivative;
  tangents[0].zero_();
  EXPECT_TRUE(has_values(v, {1, 2}));
  EXPECT_TRUE(has_values(tangents[1], {3, 8}));
  EXPECT_FAILS(jvp(sin, v, cast(v, kComplex128)), kDType, "jvp", "tangent");
}

class SparseInputs : public testing::Test {
 protected:
  const SparseTensor s =
      sparse_coo(tensor({{0, 1, 1}, {1, 0, 1}}), tensor({2.0, 3.0, 5.0}), {2, 2});
  const Tensor x = tensor({7.0, 11.0});
  const Function energy = [](const SparseTensor& a, const Tensor& v) {
    return sum(matmul(a * a, v));
  };
  const Function squared = [](const SparseTensor& a) { return a * a; };
};

TEST_F(SparseInputs, GetDerivativesOnTheirPatterns) {
  const auto [value, gradients] = value_and_grad(energy, {s, x});
  EXPECT_TRUE(has_values(value, {44 + 63 + 275}));
  EXPECT_TRUE(has_values(to_dense(gradients[0]), {0, 44, 42, 110}));
  EXPECT_TRUE(has_values(gradients[1], {9, 29}));
  EXPECT_TRUE(
      has_values(to_dense(hvp(energy, {s, x}, {s, Tensor()}).derivative[0]), {0, 44, 42, 110}));
  EXPECT_TRUE(has_values(hessian(energy, {s, x})[0][1], {0, 4, 6, 0, 0, 10}));

  const Tensor dense = full({2, 2}, 10.0, {kFloat64});
  EXPECT_TRUE(has_values(jvp(squared, s, dense).derivative.sparse().values(), {40, 60, 100}));
  EXPECT_TRUE(has_values(vjp(squared, s, s).derivative.values(), {8, 18, 50}));
  EXPECT_TRUE(has_values(jacobian(squared, s), {4, 0, 0, 0, 6, 0, 0, 0, 10}));
  EXPECT_EQ(jacobian(squared, {s}).size(), 1);
  EXPECT_FAILS(jvp(squared, s, x), kShape, "jvp", "with_values");
}

TEST_F(SparseInputs, PassThroughACheckpoint) {
  s.requires_grad_();
  const Value y = checkpoint(squared, {s})[0];
  EXPECT_TRUE(has_values(grad(sum(y.sparse().values()), s).values(), {4, 6, 10}));
}

TEST_F(SparseInputs, AreSharedOrMappedOverADenseDim) {
  EXPECT_TRUE(has_values(vmap(energy, {s, stack({x, 2 * x})}, {.in_dims = {std::nullopt, 0}})[0],
                         {382, 764}));
  const SparseTensor two =
      sparse_coo(indices(s), stack({s.values(), 2 * s.values()}, 1), {2, 2, 2});
  EXPECT_TRUE(has_values(vmap(energy, {two, x}, {.in_dims = {-1, std::nullopt}})[0], {382, 1528}));
  EXPECT_FAILS(vmap(energy, {s, x}), kShape, "vmap", "with_values");
}

TEST_F(SparseInputs, HaveTheirClaimsJudgedByCoordinates) {
  EXPECT_TRUE(check_vjp(squared, s, s, with_values(s, tensor({8.0, 18.0, 50.0}))).ok());
  const VjpReport report = check_vjp(squared, s, to_dense(s), tensor({{99.0, 8.0}, {19.0, 50.0}}));
  ASSERT_EQ(report.claims[0].wrong, 1);
  EXPECT_EQ(report.claims[0].worst[0].index, Shape({1, 0}));
}

}  // namespace
}  // namespace twingrad
