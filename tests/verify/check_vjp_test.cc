#include "tests/support/support.h"

namespace twingrad {
namespace {

using testing::HasSubstr;

Tensor row_softmax(const Tensor& x) { return softmax(x, -1); }

TEST(CheckVjp, AcceptsARightFloat32GradientAndNamesOneElementThatIsOnePercentOff) {
  const Tensor x = uniform({100, 100}, kFloat32, -3, 3);
  const Tensor g = uniform({100, 100}, kFloat32);
  const Tensor y = row_softmax(x);
  const Tensor right = y * g - y * sum(g * y, 1, {.keepdim = true});
  EXPECT_TRUE(check_vjp(row_softmax, x, g, right).ok());

  const Tensor off = right * where(reshape(arange(10'000), {100, 100}) == 4217, 1.01, 1);
  const VjpReport report = check_vjp(row_softmax, x, g, off);
  EXPECT_EQ(report.verdict, Verdict::kFail);
  EXPECT_EQ(report.claims[0].wrong, 1);
  EXPECT_THAT(to_string(report), HasSubstr("[42, 17]"));
  EXPECT_TRUE(check_vjp(row_softmax, x, g, off, {.rtol = 0.02}).ok());
}

TEST(CheckVjp, AcceptsAFloat16DivideDoubleGradientThatRoundsAtEveryStep) {
  const Shape shape{100'000};
  const Tensor x = uniform(shape, kFloat16);
  const Tensor y = uniform(shape, kFloat16, 0.5, 3);
  const Tensor g = uniform(shape, kFloat16);
  const Tensor u = uniform(shape, kFloat16);
  const Tensor v = uniform(shape, kFloat16);
  const auto first = [](const Tensor& a, const Tensor& b, const Tensor& w) {
    return grad(a / b, {a, b}, {.grad_outputs = w, .create_graph = true});
  };
  const Tensor ov = x / y * v;
  const TensorList claims{-(g / y) * v / y, g / y * (2 * ov - u) / y, (u - ov) / y};
  const VjpReport report = check_vjp(first, {x, y, g}, {u, v}, claims);
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_GT(
      check_vjp(first, {x, y, g}, {u, v}, {Tensor(), claims[1] * 1.05, Tensor()}).claims[0].wrong,
      50'000);
}

TEST(CheckVjp, RejectsZerosForSoftmaxUnlessTheReferenceProvesLittle) {
  for (const DType dtype : {kFloat64, kFloat32, kFloat16, kBFloat16}) {
    const Tensor x = uniform({4, 50}, dtype);
    EXPECT_EQ(check_vjp(row_softmax, x, uniform({4, 50}, dtype), zeros_like(x)).verdict,
              Verdict::kFail);
    const VjpReport blind = check_vjp(row_softmax, x, ones_like(x), zeros_like(x));
    EXPECT_TRUE(blind.ok());
    EXPECT_THAT(to_string(blind), HasSubstr("proves little")) << dtype;
  }
}

TEST(CheckVjp, ToleratesCancellationInsideTheClaimButNotATinyWrongValue) {
  const Tensor x = tensor({1.0F, 6.0F, 10.0F});
  EXPECT_TRUE(check_vjp(tanh, x, ones_like(x), 1 - square(tanh(x))).ok());
  const auto tiny = [](const Tensor& t) { return sum(1e-9 * t); };
  EXPECT_EQ(check_vjp(tiny, x, {}, zeros_like(x)).claims[0].wrong, 3);
  EXPECT_EQ(check_vjp(tiny, x, {}, full_like(x, kNan)).claims[0].wrong, 3);
}

TEST(CheckVjp, AcceptsTheTextbookFormulasOfSaturatingOps) {
  const Tensor x = linspace(-15, 15, 2000);
  const Tensor y = sigmoid(x);
  EXPECT_TRUE(check_vjp(sigmoid, x, ones_like(x), y * (1 - y)).ok());
  EXPECT_TRUE(check_vjp(expm1, x, ones_like(x), expm1(x) + 1).ok());
  EXPECT_FALSE(check_vjp(sigmoid, x, ones_like(x), y * (1 - y) * 1.0001).ok());
}

TEST(CheckVjp, NeverAcceptsGarbageAtTheEdgeOfTheRangeOrBesideAKink) {
  const Tensor large = tensor({20000.0}, {.dtype = kFloat16});
  for (const double claim : {kNan, kInf, -kInf}) {
    EXPECT_EQ(check_vjp(square, large, {}, full_like(large, claim)).verdict, Verdict::kFail);
  }
  const auto capped = [](const Tensor& t) { return sum(clamp(t, 0, 0.1)); };
  EXPECT_FALSE(check_vjp(capped, tensor({0.1F, 0.05F}), {}, tensor({5.0F, 1.0F})).ok());
  const auto largest = [](const Tensor& t) { return amax(t); };
  for (const Tensor& winner : split(flatten(eye(3)), 3)) {
    EXPECT_EQ(check_vjp(largest, ones({3}), {}, winner).verdict, Verdict::kInconclusive);
  }
}

TEST(CheckVjp, DoesNotTrustACustomBackward) {
  const auto cube = [](const Tensor& t) { return t * t * t; };
  const auto wrong = [](CustomCall& call) { return call.grad() * 2 * call.input(0); };
  const Tensor x = tensor({2.0, 3.0});
  const CustomOp defined = custom_op("cube", {cube, cube, wrong});
  EXPECT_TRUE(check_vjp(defined, x, ones_like(x), 3 * x * x).ok());
  EXPECT_EQ(check_vjp(defined, x, ones_like(x), 2 * x).verdict, Verdict::kFail);
  const CustomOp bare = custom_op("cube", {.kernel = cube, .backward = wrong});
  EXPECT_EQ(check_vjp(bare, x, ones_like(x), 2 * x).verdict, Verdict::kInconclusive);
}

TEST(CheckVjp, LeavesAKinkOrAnInfiniteReferenceOpen) {
  const Tensor x = tensor({0.0F, 4.0F});
  EXPECT_EQ(check_vjp(relu, x, ones_like(x), tensor({0.5F, 1.0F})).verdict, Verdict::kInconclusive);
  EXPECT_EQ(check_vjp(relu, x, ones_like(x), tensor({2.0F, 1.0F})).verdict, Verdict::kFail);
  EXPECT_EQ(check_vjp(sqrt, x, ones_like(x), tensor({0.0F, 0.25F})).verdict,
            Verdict::kInconclusive);
  EXPECT_FAILS(check_vjp(relu, x, x, ones({3})), kShape, "check_vjp", "claimed gradient");
  EXPECT_FAILS(check_vjp(relu, x, {}, x), kShape, "check_vjp", "one real number");
}

}  // namespace
}  // namespace twingrad
