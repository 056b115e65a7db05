#include <set>

#include "tests/support/support.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/kept_factors.h"

namespace twingrad {
namespace {

// [[1, 0, 2], [0, 0, 3]]
SparseTensor small() {
  return sparse_coo(tensor({{0, 0, 1}, {0, 2, 2}}), tensor({1.0, 2.0, 3.0}), {2, 3});
}

TEST(SparseFormat, EntriesAreSortedAndDuplicatesSummedAndZerosStay) {
  const Tensor x = variable({1, 0, 2, 4});
  const SparseTensor s = sparse_coo(tensor({{1, 0, 1, 0}, {2, 1, 2, 0}}), x, {2, 3});
  EXPECT_TRUE(has_values(indices(s), {0, 0, 1, 0, 1, 2}));
  EXPECT_TRUE(has_values(values(s), {4, 0, 3}));
  EXPECT_TRUE(has_values(grad(sum(square(s)), x), {6, 0, 6, 8}));
}

TEST(SparseFormat, ABatchOfCsrMatricesTakesAnyCountOrALineEach) {
  const SparseTensor s =
      sparse_csr(tensor({{0, 0, 1}, {0, 2, 3}}), tensor({1, 1, 0, 1}), arange(1, 5), {2, 2, 2});
  EXPECT_TRUE(has_values(to_dense(s), {0, 0, 0, 1, 3, 2, 0, 4}));
  EXPECT_TRUE(is_close(crow_indices(s), tensor({{0, 0, 1}, {0, 2, 3}}, {.dtype = kInt64})));
  EXPECT_TRUE(has_values(col_indices(s), {1, 0, 1, 1}));
  const SparseTensor even =
      sparse_csr(tensor({{0, 0, 1}, {0, 1, 1}}), tensor({{1}, {0}}), tensor({{5}, {6}}), {2, 2, 2});
  EXPECT_TRUE(has_values(to_dense(even), {0, 0, 0, 5, 6, 0, 0, 0}));
}

TEST(SparseFormat, AssembleTakesValuesInTheCallersOrder) {
  const PatternAndSlots sorted = sparse_pattern(tensor({{1, 0, 1}, {1, 1, 1}}), {2, 2});
  const SparsePattern& pattern = sorted.pattern;
  const Tensor& slots = sorted.slots;
  EXPECT_TRUE(has_values(slots, {1, 0, 1}));
  const Tensor x = variable({1, 2, 4});
  const SparseTensor s = assemble(pattern, slots, x);
  EXPECT_EQ(&s.pattern().shape(), &pattern.shape());
  EXPECT_TRUE(has_values(to_dense(s), {0, 2, 0, 5}));
  EXPECT_TRUE(has_values(grad(sum(s * s), x), {10, 4, 10}));
  EXPECT_FAILS(assemble(pattern, slots + 1, x), kIndex, "assemble", "index[0] is 2");
  EXPECT_FAILS(assemble(pattern, slots, ones({2})), kShape, "assemble", "3 entries");
  EXPECT_FAILS(sparse_pattern(tensor({{0}}), {2, 2}), kShape, "sparse_pattern", "dense dims");
  EXPECT_FAILS(assemble({}, slots, x), kUndefinedTensor, "assemble");
}

TEST(SparseFormat, BadCoordinatesAndCountsAreRefusedWithTheirPosition) {
  const Tensor v = ones({2});
  EXPECT_FAILS(sparse_coo(tensor({{0, 1}, {0, 3}}), v, {2, 3}), kIndex, "sparse_coo",
               "indices[1, 1] is 3");
  EXPECT_FAILS(sparse_coo(tensor({{-1, 1}}), v, {2}), kIndex, "sparse_coo", "indices[0, 0] is -1");
  EXPECT_FAILS(sparse_coo(tensor({{0, 1, 1}}), v, {2}), kShape, "sparse_coo",
               "values of shape [3]");
  EXPECT_FAILS(sparse_coo(tensor({{0, 1}}), v, {2, 3}), kShape, "sparse_coo",
               "values of shape [2, 3]");
  EXPECT_FAILS(sparse_coo(tensor({0, 1}), v, {2}), kShape, "sparse_coo", "[sparse dims, count]");
  EXPECT_FAILS(sparse_coo(tensor({{0.0, 1.0}}), v, {2}), kDType, "sparse_coo", "int32 or int64");
  EXPECT_FAILS(sparse_coo(tensor({{0, 1}}), v, {-2}), kShape, "sparse_coo", "negative");

  const auto csr = [&](const Tensor& crow, const Shape& shape = {2, 3}) {
    sparse_csr(crow, tensor({0, 2}), v, shape);
  };
  EXPECT_FAILS(csr(tensor({1, 1, 2})), kIndex, "sparse_csr", "crow_indices[0] is 1");
  EXPECT_FAILS(csr(tensor({0, 2, 1})), kIndex, "sparse_csr", "crow_indices[2] is 1, after 2");
  EXPECT_FAILS(csr(tensor({0, 1, 3})), kIndex, "sparse_csr",
               "crow_indices[2] is 3, but col_indices has 2");
  EXPECT_FAILS(csr(tensor({0, 1, 1})), kIndex, "sparse_csr",
               "crow_indices[2] is 1, but col_indices has 2");
  EXPECT_FAILS(csr(tensor({{0, 2}, {0, 1}}), {2, 1, 3}), kIndex, "sparse_csr",
               "crow_indices[1, 1] is 1");
  EXPECT_FAILS(csr(tensor({0, 2})), kShape, "sparse_csr", "crow_indices of shape [3]");
  EXPECT_FAILS(csr(tensor({0, 1, 2}), {2, 2}), kIndex, "sparse_csr", "col_indices[1] is 2");
  EXPECT_FAILS(csr(tensor({0, 2}), {3}), kShape, "sparse_csr", "a matrix or a batch");
}

TEST(SparseFormat, ThePatternCannotBeChangedThroughATensor) {
  const Tensor at = tensor({{0, 1}}, {.dtype = kInt64});
  const SparseTensor s = sparse_coo(at, ones({2}), {2});
  at.fill_(7);
  indices(s).fill_(7);
  EXPECT_TRUE(has_values(indices(s), {0, 1}));
}

TEST(SparseFormat, EveryDTypeKeepsItsBits) {
  const Tensor at = tensor({{2, 0, 2}});
  EXPECT_TRUE(has_values(to_dense(sparse_coo(at, tensor({true, false, true}), {3})), {0, 0, 1}));
  EXPECT_EQ(sum(sparse_coo(at, tensor({1, 2, 3}), {3})).dtype(), kInt64);
  const SparseTensor odd = to_sparse_coo(tensor({0.0, kNan, -kInf}));
  EXPECT_TRUE(has_values(values(odd), {kNan, -kInf}));
  EXPECT_TRUE(has_values(1 / to_dense(with_values(odd, tensor({-0.0, 1.0}))), {kInf, -kInf, 1}));
  EXPECT_EQ((cast(small(), kFloat16) * 0.1).dtype(), kFloat16);
}

TEST(SparseFormat, ShapesWithNoDimsOrNoElementsWork) {
  const SparseTensor number = to_sparse_coo(tensor(3.0));
  EXPECT_TRUE(has_values(to_dense(softmax(number, 0) + number * number), {10}));
  EXPECT_TRUE(has_values(sum(number), {3}));
  const SparseTensor none = to_sparse_csr(zeros({0, 3}));
  EXPECT_TRUE(has_values(crow_indices(none), {0}));
  EXPECT_TRUE(has_values(sum(softmax(none, 0), 0), {0, 0, 0}));
  EXPECT_TRUE(has_values(matmul(ones({1, 0}), none), {0, 0, 0}));
  EXPECT_TRUE(has_values(values(masked_matmul(ones({2, 0}), ones({0, 3}), small())), {0, 0, 0}));
  EXPECT_EQ(solve(to_sparse_coo(zeros({0, 0})), zeros({0})).shape(), Shape{0});
}

TEST(SparseFormat, PrintsItsParts) {
  EXPECT_EQ(to_string(to_sparse_csr(small())),
            "sparse_csr(shape [2, 3], nnz 3, float64,\n"
            "  indices [[0, 0, 1],\n"
            "           [0, 2, 2]],\n"
            "  values  [1, 2, 3])");
}

TEST(SparseOps, UnaryOpsShareThePatternAndSaveTheirOutput) {
  const SparseTensor s = to_sparse_csr(small()).requires_grad_();
  for (const auto f :
       std::initializer_list<SparseTensor (*)(const SparseTensor&)>{relu, sqrt, tanh}) {
    const SparseTensor input = s * 1;
    const SparseTensor y = f(input);
    EXPECT_EQ(&y.pattern().shape(), &s.pattern().shape());
    EXPECT_EQ(y.layout(), Layout::kCsr);
    input.values().mark_modified();
    EXPECT_NO_THROW(grad(sum(y), s, {.retain_graph = true}));
    y.values().mark_modified();
    EXPECT_FAILS(grad(sum(y), s), kStaleValue, "grad");
  }
}

TEST(SparseOps, AnUnstoredEntryIsNoPartOfAProduct) {
  const SparseTensor s = small().requires_grad_();
  const Tensor x = tensor({1.0, kNan, 2.0}).requires_grad_();
  EXPECT_TRUE(has_values(matmul(s, x), {5, 6}));
  EXPECT_TRUE(has_values(values(s * x), {1, 4, 6}));
  const SparseTensor cotangent = sparse_coo(tensor({{0, 0}, {0, 1}}), tensor({2.0, kInf}), {2, 3});
  EXPECT_TRUE(has_values(grad(s * x, x, {.grad_outputs = cotangent}), {2, 0, 0}));
}

TEST(SparseOps, SoftmaxFollowsTheDenseRulesForInfinities) {
  const SparseTensor s = with_values(small(), tensor({-kInf, 1e300, -kInf}));
  EXPECT_TRUE(has_values(values(softmax(s, 1)), {0, 1, kNan}));
  EXPECT_TRUE(has_values(values(log_softmax(s, 0)), {kNan, 0, -kInf}));
}

TEST(SparseOps, OperandsThatDoNotFitAreRefused) {
  const SparseTensor s = small();
  const SparseTensor hybrid = with_values(s, ones({3, 2}));
  EXPECT_EQ(hybrid.shape(), (Shape{2, 3, 2}));
  EXPECT_FAILS(s + transpose(s, 0, 1), kShape, "add", "[2, 3] and [3, 2]");
  EXPECT_FAILS(s * to_sparse_coo(ones({2, 3}), {1}), kShape, "mul", "sparse dims");
  EXPECT_FAILS(s + ones({3}), kShape, "add", "to_dense");
  EXPECT_FAILS(s * ones({4, 2, 3}), kShape, "mul", "does not broadcast");
  EXPECT_FAILS(pow(s, 0), kInvalidArgument, "pow", "with_values");
  EXPECT_FAILS(with_values(s, ones({2})), kShape, "with_values", "3 entries");
  EXPECT_FAILS(to_sparse_csr(hybrid), kShape, "to_sparse_csr", "dense");
  EXPECT_FAILS(crow_indices(s), kInvalidArgument, "crow_indices", "to_sparse_csr");
  EXPECT_FAILS(transpose(hybrid, 0, 2), kInvalidArgument, "transpose", "is dense");
  EXPECT_FAILS(softmax(s, 2), kIndex, "softmax");
  EXPECT_FAILS(matmul(s, ones({2, 2})), kShape, "matmul", "inner sizes");
  EXPECT_FAILS(matmul(s, ones({3})), kDType, "matmul", "cast");
  EXPECT_FAILS(matmul(hybrid, ones({2})), kShape, "matmul", "dense dims");
  EXPECT_FAILS(matmul(s, s), kShape, "matmul", "[m, k] and [k, n]");
  EXPECT_FAILS(masked_matmul(ones({2, 4}), ones({4, 2}), s), kShape, "masked_matmul", "mask");
  EXPECT_FAILS(solve(s, ones({2})), kShape, "solve", "square");
  EXPECT_FAILS(tanh(SparseTensor()), kUndefinedTensor, "tanh");
}

// Springs between neighbours. With neither end fixed, the chain can float.
SparseTensor chain(const Tensor& stiffness) {
  const Tensor i = arange(stiffness.numel());
  return sparse_coo(stack({cat({i, i + 1, i, i + 1}), cat({i, i + 1, i + 1, i})}),
                    cat({stiffness, stiffness, -stiffness, -stiffness}),
                    {i.numel() + 1, i.numel() + 1});
}

TEST(SparseSolve, RefusesASingularMatrixButNotABadlyScaledOne) {
  manual_seed(1);
  const Tensor stiffness = uniform({200}, kFloat64, 1, 2);
  const Tensor pull = cast(arange(201) == 200, kFloat64);
  EXPECT_FAILS(solve(chain(stiffness), pull), kSingular, "solve", "singular");
  EXPECT_FAILS(solve(to_sparse_coo(tensor({{1.0, 0.0}, {2.0, 0.0}})), tensor({1.0, 2.0})),
               kSingular, "solve", "a pivot is zero");

  const SparseTensor anchored =
      chain(stiffness) + sparse_coo(tensor({{0}, {0}}), tensor({1e30}), {201, 201});
  const Tensor scales = exp(uniform({201, 1}, kFloat64, -20, 20));
  const Tensor stretch = pad(cumsum(1 / stiffness, 0), {1, 0});
  EXPECT_TRUE(is_close(solve(anchored, pull), stretch, 1e-10, 1e-20));
  EXPECT_TRUE(is_close(solve(anchored * scales, pull * flatten(scales)), stretch, 1e-8, 1e-20));
}

// The soft half holds the stiff one with a stiffness of 1e-4. At 1e8, one rounding in each stiff
// spring could cancel that.
TEST(SparseSolve, TakesALongChainWithAStiffHalfUntilRoundingCouldSetItFree) {
  const auto stretch = [](double stiff) {
    const Tensor stiffness = cat({ones({10'000}, {kFloat64}), full({10'000}, stiff, {kFloat64})});
    const SparseTensor anchor = sparse_coo(tensor({{0}, {0}}), tensor({1.0}), {20'001, 20'001});
    return select(solve(chain(stiffness) + anchor, cast(arange(20'001) == 20'000, kFloat64)), 0,
                  -1);
  };
  EXPECT_TRUE(has_values(stretch(1e6), {10'001}, 1e-3));
  EXPECT_FAILS(stretch(1e8), kSingular, "solve", "condition number");
}

TEST(SparseSolve, RefusesAPatternThatIsSingularWhateverItsValues) {
  // Rows 3 and 4 have only column 1.
  const Tensor a = tensor({{0, 5, 3, 8, 1, 0},
                           {0, 0, 0, 4, 0, 0},
                           {6, 0, 6, 4, 0, 1},
                           {0, 4, 0, 0, 0, 0},
                           {0, 3, 0, 0, 0, 0},
                           {0, 0, 1, 0, 6, 3}},
                          {kFloat64});
  EXPECT_FAILS(solve(to_sparse_coo(a), ones({6}, {kFloat64})), kSingular, "solve",
               "a pivot is zero");
}

TEST(SparseSolve, AFaultStaysInItsOwnMatrixOfABatch) {
  const SparseTensor a = to_sparse_coo(tensor({{{2.0}}, {{kNan}}}));
  EXPECT_TRUE(has_values(solve(a, tensor({1.0})), {0.5, kNan}));
  EXPECT_FAILS(solve(with_values(a, tensor({2.0, 0.0})), tensor({1.0})), kSingular, "solve",
               "matrix [1] is singular");
}

TEST(SparseSolve, EveryOrderUsesTheFirstFactors) {
  class Solves : public detail::Observer {
   public:
    int count = 0;
    std::set<std::shared_ptr<const void>> factors;

   private:
    void observe(const detail::Call& call) override {
      if (call.op.name != std::string_view("sparse_solve")) return;
      ++count;
      factors.insert(call.attrs.payload.as<detail::SparseSystem>().factors);
    }
  } solves;
  const SparseTensor one = to_sparse_coo(tensor({{1.0}}));
  const auto inverse = [&](const Tensor& a) { return solve(with_values(one, a), tensor({1.0})); };
  EXPECT_TRUE(has_values(cat(derivatives(inverse, variable({2}), 3)), {-0.25, 0.25, -0.375}));
  EXPECT_GT(solves.count, 3);
  EXPECT_EQ(solves.factors.size(), 1U);
}

TEST(SparseShape, RearrangesAsTheDenseTensorDoes) {
  const Tensor x = relu(uniform({4, 6}));
  const Tensor index = tensor({3, 0, 3});
  for (const SparseTensor& s : {to_sparse_coo(x), to_sparse_csr(x)}) {
    EXPECT_TRUE(is_close(to_dense(reshape(s, {2, -1, 3})), reshape(x, {2, 4, 3})));
    for (const std::int64_t dim : {0, 1}) {
      EXPECT_TRUE(is_close(to_dense(slice(s, dim, 1, -1, {2})), slice(x, dim, 1, -1, {2})));
      EXPECT_TRUE(is_close(to_dense(index_select(s, dim, index)), index_select(x, dim, index)));
    }
  }
}

TEST(SparseArithmetic, DivisionNeedsOnePattern) {
  EXPECT_TRUE(has_values(values(square(small()) / small()), {1, 2, 3}));
  EXPECT_FAILS(small() / to_sparse_coo(ones({2, 3}, {kFloat64})), kInvalidArgument, "div",
               "pattern");
}

}  // namespace
}  // namespace twingrad
