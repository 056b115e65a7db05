// The verifier must reject and name wrong rules, and accept right ones.
#include "tests/support/support.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/tape/rule_call.h"

namespace twingrad {
namespace {

using detail::Op;
using detail::RuleCall;
using testing::HasSubstr;

// A built-in op under another name, with another rule.
Op with_rule(const char* name, const char* original, void (*rule)(RuleCall&)) {
  Op op = detail::op_named(original);
  op.name = name;
  op.primitive.saves = detail::save_everything;
  op.primitive.backward = rule;
  return op;
}

// The op among innocent ones, so that the verifier has to find it.
CheckReport check(const Op& op, const Tensor& x, int order = 2) {
  return gradcheck([&](const Tensor& t) { return sin(call(op, {t * 1.5})); }, {x},
                   {.order = order});
}

testing::AssertionResult blames(const CheckReport& report, const std::string& op, int order) {
  if (report.verdict == Verdict::kFail && !report.ok() && report.finding->op == op &&
      report.finding->order == order && to_string(report).find(op) != std::string::npos) {
    return testing::AssertionSuccess();
  }
  return testing::AssertionFailure() << report;
}

TEST(Gradcheck, RejectsAFlippedSign) {
  const Op op =
      with_rule("flipped", "cos", [](RuleCall& r) { r.give(0, r.grad() * sin(r.input(0))); });
  for (const DType dtype : {kFloat64, kFloat32, kFloat16}) {
    const CheckReport report = check(op, uniform({5}, dtype));
    ASSERT_TRUE(blames(report, "flipped", 1));
    EXPECT_NEAR((report.finding->value / report.finding->expected).real(), -1, 1e-6);
  }
}

TEST(Gradcheck, RejectsAMissingConjugate) {
  const Op op =
      with_rule("unconjugated", "exp", [](RuleCall& r) { r.give(0, r.grad() * r.output()); });
  EXPECT_TRUE(check(op, uniform({5})).ok());
  EXPECT_TRUE(blames(check(op, uniform({5}, kComplex128)), "unconjugated", 1));
}

TEST(Gradcheck, RejectsAZeroGradientForSoftmax) {
  const Op op = with_rule("flat_softmax", "softmax", detail::zero_gradient);
  EXPECT_TRUE(blames(gradcheck([&](const Tensor& x) { return call(op, {x}); }, {uniform({3, 4})}),
                     "flat_softmax", 1));
}

TEST(Gradcheck, FindsOneWrongElementInTenThousand) {
  const Op op = with_rule("one_off", "exp", [](RuleCall& r) {
    const Tensor spoiled = reshape(arange(10'000), {100, 100}) == 7319;
    r.give(0, r.grad() * r.output() * where(spoiled, 1.001, 1));
  });
  for (const DType dtype : {kFloat64, kFloat32}) {
    const Tensor x = uniform({100, 100}, dtype);
    for (const CheckReport& report :
         {check(op, x), gradcheck([&](const Tensor& t) { return sum(call(op, {t})); }, {x})}) {
      ASSERT_TRUE(blames(report, "one_off", 1));
      EXPECT_EQ(report.finding->index, (Shape{73, 19}));
    }
  }
}

TEST(Gradcheck, RejectsAGradientThatIsRightOnlyAtFirstOrder) {
  const Op frozen =
      with_rule("frozen", "exp", [](RuleCall& r) { r.give(0, r.grad() * detach(r.output())); });
  EXPECT_TRUE(check(frozen, uniform({5}), 1).ok());
  EXPECT_TRUE(blames(check(frozen, uniform({5})), "frozen", 2));

  const Op deaf =
      with_rule("deaf", "exp", [](RuleCall& r) { r.give(0, detach(r.grad()) * r.output()); });
  const CheckReport report =
      gradcheck([&](const Tensor& x) { return call(deaf, {x}); }, {uniform({5})});
  EXPECT_TRUE(blames(report, "deaf", 2));
  EXPECT_THAT(to_string(report), HasSubstr("cotangent 0"));
}

TEST(Gradcheck, RejectsTheMaskedCumprodRuleDifferentiatedAtTwoZeros) {
  const Op op = with_rule("masked_cumprod", "cumprod", [](RuleCall& r) {
    // It divides by x, and at the first zero makes the products again with 1 there.
    const Tensor& x = r.input(0);
    const auto later = [&](const Tensor& y) { return cumsum(r.grad() * y, 0, {.reverse = true}); };
    const Tensor is_first = logical_and(x == 0, cumsum(x == 0, 0) == 1);
    r.give(0, where(is_first, later(cumprod(where(is_first, 1, x), 0)),
                    later(cumprod(x, 0)) / where(x == 0, 1, x)));
  });
  const auto f = [&](const Tensor& x) { return sum(call(op, {x})); };
  EXPECT_TRUE(gradcheck(f, {zeros({2}, {.dtype = kFloat64})}, {.order = 1}).ok());
  EXPECT_TRUE(gradcheck(f, {tensor({1.5, 2.0})}, {.order = 3}).ok());
  EXPECT_TRUE(blames(gradcheck(f, {tensor({0.0, 0.0})}), "masked_cumprod", 2));
}

TEST(Gradcheck, RejectsAZeroForATinyGradientAndSaysWhenNoOpIsAtFault) {
  const CheckReport report =
      gradcheck([](const Tensor& x) { return 1e-9 * detach(x); }, {uniform({3})});
  EXPECT_TRUE(blames(report, "", 1));
  EXPECT_THAT(to_string(report), HasSubstr("detached"));
}

TEST(Gradcheck, RejectsNanWhereTheFunctionIsSmooth) {
  // A matrix product keeps IEEE's 0 times NaN.
  const auto f = [](const Tensor& x) {
    return where(x > 9, matmul(full({2, 2}, kNan, {kFloat64}), x), x);
  };
  EXPECT_EQ(gradcheck(f, {tensor({-1.0, 4.0})}).verdict, Verdict::kFail);
}

TEST(Gradcheck, DoesNotPassAZeroCotangentThatMeetsAnInfiniteSlopeOfAUsedValue) {
  EXPECT_FALSE(
      gradcheck([](const Tensor& x) { return square(sqrt(x)); }, {tensor({0.0, 4.0})}).ok());
  EXPECT_TRUE(gradcheck([](const Tensor& x) { return where(x > 0, sqrt(x), 0); },
                        {tensor({-1.0, 4.0})}, {.order = 3})
                  .ok());
}

// tanh, whose backward op has the right composite and the kernel of mul.
const Op& tanh_with_wrong_kernel() {
  static const Op backward = [] {
    Op op = detail::op_named("tanh_grad");
    op.name = "bad_grad";
    op.primitive.kernel = detail::op_named("mul").primitive.kernel;
    return op;
  }();
  static const Op forward = with_rule("bad", "tanh", [](RuleCall& r) {
    r.give(0, call(backward, {r.grad(), r.output()}));
  });
  return forward;
}

TEST(Gradcheck, NamesTheBackwardOpWhoseTwinsDisagree) {
  const CheckReport report = check(tanh_with_wrong_kernel(), uniform({5}));
  ASSERT_TRUE(blames(report, "bad", 1));
  EXPECT_EQ(report.finding->comparison, Comparison::kTwins);
  EXPECT_EQ(report.finding->backward_op, "bad_grad");
}

TEST(BothPaths, ThrowAtTheOpWhoseTwinsDisagreeAndAccumulateNothing) {
  const Tensor x = variable({0.25, 0.5});
  const Tensor y = sum(call(tanh_with_wrong_kernel(), {x}));
  EXPECT_FAILS(y.backward({.retain_graph = true, .backward = Backward::kBoth}), kTwinsDisagree,
               "backward", "bad_grad");
  EXPECT_FALSE(x.grad().defined());
  EXPECT_TRUE(is_close(grad(y, x, {.backward = Backward::kComposite}), 1 - square(tanh(x)), 1e-14));
}

TEST(BothPaths, ToleratesCancellationInRealWork) {
  const BackwardGuard both(Backward::kBoth);
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16}) {
    const Tensor x = uniform({300, 300}, dtype, -4, 4).requires_grad_();
    const Tensor y = sum(softmax(linear(x, x / 30), 1)) + sum(cumprod(1 + x / 100, 1)) / 1000 +
                     cross_entropy(gelu(x), arange(300)) + mean(x);
    EXPECT_NO_THROW(y.backward()) << dtype;
  }
  EXPECT_NO_THROW(var(tensor({0.3F, 0.399999976F, 0.199999988F})));
}

TEST(Gradcheck, RejectsARuleThatIsWrongOnlyInItsOwnDType) {
  const Op op = with_rule("narrow_fault", "exp", [](RuleCall& r) {
    r.give(0, r.grad() * r.output() * (r.grad().dtype() == kFloat32 ? 1.001 : 1));
  });
  const CheckReport report = check(op, uniform({5}, kFloat32));
  ASSERT_TRUE(blames(report, "narrow_fault", 1));
  EXPECT_EQ(report.finding->comparison, Comparison::kPrecision);
}

TEST(Gradcheck, AllowsForTermsThatCancelInsideAUsersBackward) {
  const auto tanh_with = [](double narrow_factor) {
    const auto backward = [narrow_factor](CustomCall& call) {
      Values slopes;
      const bool is_narrow = call.grad().dtype() == kFloat32;
      for (const double y : call.output().to_vector<double>())
        slopes.push_back((1 - y * y) * (is_narrow ? narrow_factor : 1));
      return call.grad() * tensor(slopes, {.dtype = call.grad().dtype()});
    };
    return custom_op("tanh",
                     {.kernel = [](const Tensor& x) { return tanh(x); }, .backward = backward});
  };
  const Tensor x = uniform({2000}, kFloat32, -9, 9);
  EXPECT_TRUE(gradcheck(tanh_with(1), {x}, {.order = 1}).ok());
  EXPECT_EQ(gradcheck(tanh_with(1.001), {x}, {.order = 1}).verdict, Verdict::kFail);
}

TEST(Gradcheck, RejectsAFunctionThatChangesBetweenRunsUnlessToldNotTo) {
  int calls = 0;
  const auto f = [&](const Tensor& x) { return x * (1 + 2e-16 * (++calls % 3)); };
  const Tensor x = uniform({50});
  EXPECT_EQ(gradcheck(f, {x}).finding->comparison, Comparison::kDeterminism);
  EXPECT_TRUE(gradcheck(f, {x}, {.check_determinism = false}).ok());
}

// Verdicts must not hang on a lucky cotangent or step.
class GradcheckWithSeed : public testing::TestWithParam<int> {
 protected:
  static CheckOptions to_order(int order) {
    manual_seed(GetParam());
    return {.order = order, .seed = static_cast<std::uint64_t>(GetParam())};
  }
};

INSTANTIATE_TEST_SUITE_P(Seeds, GradcheckWithSeed, testing::Range(0, 20));

TEST_P(GradcheckWithSeed, PassesRightFloat32GradientsAt1024) {
  const Tensor x = tensor({1024.0F});
  const Tensor weight = ones({1, 1});
  for (const auto& f :
       std::vector<Function>{sin, square, log, [](const Tensor& t) { return t * t * t; }}) {
    const CheckReport wide = gradcheck(f, {x}, to_order(3));
    EXPECT_TRUE(wide.ok()) << wide;
    EXPECT_EQ(wide.difference_dtype, kFloat64);
    // The float32 weight keeps this one from running in float64.
    const CheckReport narrow =
        gradcheck([&](const Tensor& t) { return f({linear(t, weight)}); }, {x}, to_order(2));
    // In float32, x itself is too coarse there to resolve the curvature of sin.
    EXPECT_TRUE(narrow.ok() ||
                (narrow.verdict == Verdict::kInconclusive && narrow.resolution->whole > 0.02))
        << narrow;
    EXPECT_THAT(to_string(narrow), HasSubstr("differences in float32"));
  }
}

TEST_P(GradcheckWithSeed, PassesRightGradientsThatAreHardToDifference) {
  const std::vector<std::pair<Function, Tensor>> cases = {
      {[](const Tensor& x) { return sum(softmax(x, 0)); }, uniform({50}, kFloat32)},
      {[](const Tensor& x) { return (x + 1e8) - 1e8; }, uniform({5})},
      {[](const Tensor& x) { return sin(1e5 * x); }, uniform({5})},
      {[](const Tensor& x) { return 1 - cos(x) + pow(x, 7); }, tensor({0.0})},
      {[](const Tensor& x) { return x * rand({3}, {.dtype = kFloat64}); }, uniform({3})},
      {log, tensor({1e-30, 1e-8, 1.0, 1e30})},
      {exp, linspace(-30, 30, 100)},
      {tanh, tensor({-10.0F, 5.0F, 30.0F})},
      {sigmoid, tensor({-40.0, 40.0})},
      {relu, uniform({10'000})},
      {[](const Tensor& x) { return log_softmax(x, 0); }, 10 * randn({3}, {.dtype = kFloat64})},
      {[](const Tensor& x) { return log_softmax(x, 1) * x; }, 5 * randn({8, 3})},
      {[](const Tensor& x) { return softmax(x, 0); }, tensor({40.0, 0.0})},
      {[](const Tensor& x) { return cross_entropy(x, tensor(0)); }, tensor({20.0, 0.0, 1.0})},
      {[](const Tensor& x) { return log(1 + exp(x)) + (1 - erf(-x / 7)); }, tensor({-50.0})},
  };
  for (std::size_t i = 0; i < cases.size(); ++i) {
    const CheckReport report = gradcheck(cases[i].first, {cases[i].second}, to_order(3));
    EXPECT_TRUE(report.ok()) << "case " << i << ": " << report;
  }
}

TEST_P(GradcheckWithSeed, CallsAKinkOrANonFiniteValueInconclusive) {
  const std::vector<std::pair<Function, Tensor>> cases = {
      {relu, tensor({1.0, 0.0})},
      {abs, tensor({1.0F, 0.0F})},
      {floor, tensor({0.5, 3.0})},
      {sqrt, tensor({1.0, 0.0})},
      {exp, tensor({1.0, kNan})},
      {[](const Tensor& x) { return sum(abs(x)) + 1e3; }, tensor({1.0, 0.0})}};
  for (const auto& [f, x] : cases) {
    const CheckReport report = gradcheck(f, {x}, to_order(2));
    ASSERT_EQ(report.verdict, Verdict::kInconclusive) << x << report;
    EXPECT_FALSE(report.ok());
    EXPECT_EQ(report.finding->index, Shape{1});
  }
  EXPECT_EQ(gradcheck(log, tensor(1e-160)).verdict, Verdict::kInconclusive);
  EXPECT_EQ(gradcheck(log, {tensor({1.0, -1.0})}).verdict, Verdict::kInconclusive);
  EXPECT_EQ(gradcheck([](const Tensor& x) { return amax(x); }, {ones({2})}).verdict,
            Verdict::kInconclusive);
}

// The value of x with `factor` times its gradient.
Tensor misscaled(const Tensor& x, double factor) { return detach(x) + factor * (x - detach(x)); }

TEST(Gradcheck, ACoarseConstantHidesNoError) {
  const Tensor constant = tensor({0.3}, {.dtype = kBFloat16});
  const auto f = [&](const Tensor& x) { return misscaled(x, 1.0001) * exp(constant); };
  EXPECT_EQ(gradcheck(f, uniform({3})).verdict, Verdict::kFail);
}

TEST_P(GradcheckWithSeed, DifferencesInAHalfTypeNeverPassAWrongGradient) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    const CheckOptions options = to_order(1);
    const Tensor weight = uniform({4, 4}, dtype);
    const Tensor x = uniform({4}, dtype);
    for (const double factor : {-1.0, 0.0, 3.0}) {
      const auto f = [&](const Tensor& t) { return tanh(matmul(weight, misscaled(t, factor))); };
      EXPECT_FALSE(gradcheck(f, x, options).ok()) << dtype << " " << factor;
    }
    const auto right = [&](const Tensor& t) { return tanh(matmul(weight, t)); };
    EXPECT_NE(gradcheck(right, x, options).verdict, Verdict::kFail);
  }
}

TEST(Gradcheck, ABranchThatOnlyRoundingTakesIsNoFailure) {
  const auto f = [](const Tensor& x) { return relu(log(1 + x * x)); };
  EXPECT_NE(gradcheck(f, tensor({1e-4F})).verdict, Verdict::kFail);
}

TEST(Gradcheck, StillJudgesTheElementsBesideAKink) {
  const Op op = with_rule("steep", "relu", [](RuleCall& r) {
    r.give(0, r.grad() * (r.input(0) > 0) * where(arange(1000) == 501, 2, 1));
  });
  const Tensor x = where(arange(1000) % 100 == 0, 0, uniform({1000}, kFloat64, 0.1, 0.9));
  const CheckReport report = check(op, x);
  ASSERT_TRUE(blames(report, "steep", 1));
  EXPECT_EQ(report.finding->index, Shape{501});
}

TEST(Gradcheck, PassesARunningProductThatLeavesTheRange) {
  const CheckReport report = gradcheck([](const Tensor& x) { return cumprod(x, 0); },
                                       {tensor({1e-30F, 1e-30F})}, {.order = 1});
  EXPECT_TRUE(report.ok()) << report;
}

TEST(Gradcheck, MoreElementsOrMoreInputsCostHardlyMoreEvaluations) {
  const auto f = [](const Tensor& x, const Tensor& y) { return sin(x) / (2 + y); };
  const CheckReport small = gradcheck(f, {uniform({100}), uniform({100})});
  const CheckReport large = gradcheck(f, {uniform({25'600}), uniform({25'600})});
  EXPECT_TRUE(small.ok() && large.ok());
  // One more for each doubling of each of the five variables, to find the structure.
  EXPECT_NEAR(large.evaluations, small.evaluations + 5 * 8, 12);

  const auto evaluations = [](std::size_t count) {
    std::vector<Tensor> inputs(count);
    for (Tensor& x : inputs) x = uniform({2});
    return gradcheck([](const std::vector<Tensor>& all) { return sin(cat(all)); }, inputs)
        .evaluations;
  };
  EXPECT_LT(evaluations(200), 1.2 * evaluations(20));
}

TEST(Gradcheck, TakesNestedGradientsIndicesAndAChoiceOfInputs) {
  const auto force = [](const std::vector<Tensor>& in) {
    const Tensor energy = cross_entropy(tanh(in[0]) * detach(in[2]), in[1]);
    return std::pair(grad(energy, in[0], {.create_graph = true}), in[1]);
  };
  const std::vector<Tensor> inputs = {uniform({2, 3}).requires_grad_(), tensor({2, 0}),
                                      uniform({3})};
  const RandomState stream = default_generator().state();
  EXPECT_TRUE(gradcheck(force, inputs, {.wrt = {0}}).ok());
  EXPECT_EQ(gradcheck(force, inputs).finding->input, 2);
  EXPECT_FALSE(inputs[0].grad().defined());
  EXPECT_EQ(default_generator().state(), stream);
}

TEST(Gradcheck, RefusesWhatItCannotCheck) {
  const Tensor x = uniform({2});
  EXPECT_FAILS(gradcheck(sin, {x}, {.order = 0}), kInvalidArgument, "gradcheck", "order");
  EXPECT_FAILS(gradcheck(sin, {x, x}), kInvalidArgument, "gradcheck", "takes 1");
  EXPECT_FAILS(gradcheck(sin, {tensor({1})}), kDType, "gradcheck", "input");
  EXPECT_FAILS(gradcheck(isnan, {x}), kDType, "gradcheck", "output");
  EXPECT_FAILS(gradcheck(sin, {x}, {.wrt = {3}}), kIndex, "gradcheck", "input 3");
  EXPECT_FAILS(gradcheck([](const Tensor& t) { return sum(t, 5); }, {x}), kIndex, "sum");
}

}  // namespace
}  // namespace twingrad
