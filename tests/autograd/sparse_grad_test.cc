// Sparse tensors as inputs and outputs of grad, backward, gradcheck and custom ops.
#include "tests/support/support.h"

namespace twingrad {
namespace {

using testing::HasSubstr;

// [[1, 0, 2], [0, 0, 3]]
SparseTensor leaf() {
  return to_sparse_csr(tensor({{1.0, 0.0, 2.0}, {0.0, 0.0, 3.0}})).requires_grad_();
}

TEST(SparseGrad, AGradientHasItsInputsPatternAndLayout) {
  const SparseTensor a = leaf();
  const Tensor x = variable({4, 5, 6});
  const std::vector<Value> g = grad(sum(matmul(a, x)), {a, x});
  const SparseTensor da = g[0];
  EXPECT_EQ(da.pattern(), a.pattern());
  EXPECT_EQ(da.layout(), Layout::kCsr);
  EXPECT_TRUE(has_values(values(da), {4, 6, 6}));
  EXPECT_TRUE(has_values(g[1], {1, 0, 5}));
  EXPECT_THROW(g[0].dense(), Error);
  EXPECT_THROW(g[1].sparse(), Error);
}

TEST(SparseGrad, ListsOfSparseTensorsStaySparse) {
  const std::vector<SparseTensor> both = {leaf(), leaf()};
  const auto f = [](const std::vector<SparseTensor>& s) { return sum(s[0] * square(s[1])); };
  EXPECT_TRUE(has_values(values(grad(f(both), both)[0]), {1, 4, 9}));
  EXPECT_TRUE(has_values(sum(grad(f(both), {both[0], both[1]})[1], 0), {2, 0, 26}));
  EXPECT_TRUE(gradcheck(f, both).ok());
}

TEST(SparseGrad, GradientsAreDifferentiableInTurn) {
  const SparseTensor a = leaf();
  SparseTensor y = pow(a, 4);
  for (const Values& expected : {Values{4, 32, 108}, Values{12, 48, 108}, Values{24, 48, 72}}) {
    y = grad(sum(y), a, {.create_graph = true});
    EXPECT_TRUE(has_values(values(y), expected));
  }
}

TEST(SparseGrad, BackwardAccumulatesOnThePattern) {
  const SparseTensor a = leaf();
  EXPECT_FALSE(a.grad().defined());
  sum(square(a)).backward();
  square(a).backward(to_sparse_coo(tensor({{0.0, 7.0, 10.0}, {0.0, 0.0, 0.0}})));
  square(a).backward(full({2, 3}, 100), {.inputs = {values(a)}});
  EXPECT_TRUE(has_values(to_dense(a.grad()), {202, 0, 444, 0, 0, 606}));
  a.zero_grad();
  EXPECT_FALSE(a.grad().defined());
}

TEST(SparseGrad, TensorsOnTheSameValuesAreSeparateVariables) {
  const Tensor v = variable({1, 2, 3});
  const SparseTensor a = with_values(leaf(), v);
  for (const SparseTensor& b :
       {with_values(a, v), to_sparse_coo(a), sparse_mask(a, a), transpose(a, 0, 0)}) {
    const Tensor loss = sum(a) + 10 * sum(b) + 100 * sum(v);
    EXPECT_TRUE(has_values(values(grad(loss, b, {.retain_graph = true})), {10, 10, 10}));
    EXPECT_TRUE(has_values(grad(loss, v, {.retain_graph = true}), {111, 111, 111}));
  }
}

TEST(SparseGrad, ASparseOutputNeedsACotangentOfItsShape) {
  const SparseTensor a = to_sparse_coo(tensor({0.0, 1.0})).requires_grad_();
  EXPECT_FAILS(grad(sin(a), a), kShape, "grad", "is sparse");
  EXPECT_FAILS(grad(sin(a), a, {.grad_outputs = ones({1})}), kShape, "grad", "with_values");
  EXPECT_FAILS(sin(a).backward(Tensor()), kUndefinedTensor, "backward");
  EXPECT_FAILS(grad(sum(a), a.detach()), kNoGradient, "grad");
}

TEST(SparseGradcheck, TakesMixedInputsAndOutputs) {
  const auto f = [](const SparseTensor& a, const Tensor& x) {
    return std::pair(softmax(a * x, -1), matmul(tanh(a), x));
  };
  const CheckReport report = gradcheck(f, {leaf(), tensor({0.5, -1.0, 2.0})}, {.order = 3});
  EXPECT_TRUE(report.ok()) << report;
  const auto listed = [](const std::vector<Value>& in) {
    return sum(in[0].sparse() * in[1].dense());
  };
  EXPECT_TRUE(gradcheck(listed, {leaf(), ones({3})}).ok());
  EXPECT_FAILS(gradcheck(f, {ones({2, 3}), ones({3})}), kInvalidArgument, "twingrad",
               "expected a sparse tensor");
}

TEST(SparseGradcheck, AnOutputKeepsItsPatternWhenAStepFillsInAZero) {
  const auto f = [](const Tensor& x) { return sin(to_sparse_coo(x)); };
  EXPECT_TRUE(gradcheck(f, {tensor({0.0, 1.0, 2.0})}).ok());
}

TEST(SparseGradcheck, FindsAWrongRuleAndGivesItsCoordinates) {
  const auto cubes = [](const SparseTensor& a) { return sum(pow(a, 3), 1); };
  const auto with_backward = [&](double last_factor) {
    return custom_op(
        "cubes",
        {.composite = cubes, .backward = [=](CustomCall& call) {
           const SparseTensor slope = square(call.sparse_input(0)) * tensor({{3.0}, {last_factor}});
           return slope * unsqueeze(call.grad(), 1);
         }});
  };
  EXPECT_TRUE(has_values(with_backward(3)(leaf()), {9, 27}));
  EXPECT_TRUE(gradcheck(with_backward(3), {leaf()}, {.order = 3}).ok());
  const CheckReport report = gradcheck(with_backward(2), {leaf()});
  EXPECT_EQ(report.verdict, Verdict::kFail);
  EXPECT_THAT(to_string(report), HasSubstr("cubes"));
  EXPECT_EQ(report.finding->index, (Shape{1, 2}));
}

}  // namespace
}  // namespace twingrad
