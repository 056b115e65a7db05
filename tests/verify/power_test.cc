// The verifier at the sizes of real kernels: what it catches, what it lets be, and what it says.
#include "tests/verify/command.h"

namespace twingrad {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;

using Spoil = std::function<Tensor(const Tensor&)>;

Tensor unspoiled(const Tensor& dx) { return dx; }

Tensor column_of(const Tensor& x) { return broadcast_to(arange(x.size(-1)), x.shape()); }
Tensor position_of(const Tensor& x) { return reshape(arange(x.numel()), x.shape()); }
Tensor row_of(const Tensor& x) { return div(position_of(x), x.size(-1), {Rounding::kFloor}); }

Tensor rms_scale(const Tensor& x) { return rsqrt(mean(x * x, -1, {.keepdim = true}) + 1e-6); }
Tensor rms_norm(const Tensor& x) { return x * rms_scale(x); }
Tensor rms_gradient(const Tensor& x, const Tensor& g) {
  const Tensor s = rms_scale(x);
  return s * (g - x * s * s * mean(x * g, -1, {.keepdim = true}));
}

// An op that takes float32 alone.
CustomOp kernel_of(const Spoil& f,
                   const std::function<Tensor(const Tensor&, const Tensor&)>& backward,
                   const CustomPart& composite = {}) {
  const auto kernel = [f](const Tensor& x) {
    if (x.dtype() != kFloat32) throw std::invalid_argument("float32 only");
    return f(x);
  };
  return custom_op("kernel", {kernel, composite, [backward](CustomCall& call) {
                                const NoGradGuard opaque;
                                return backward(call.input(0), call.grad());
                              }});
}

CheckReport check_rms_kernel(const Shape& shape, const Spoil& spoil) {
  manual_seed(1);
  const auto backward = [&](const Tensor& x, const Tensor& g) { return spoil(rms_gradient(x, g)); };
  return gradcheck(kernel_of(rms_norm, backward), randn(shape), {.order = 1});
}

VjpReport check_rms_claim(const Shape& shape, const Spoil& spoil, DType dtype = kFloat32) {
  manual_seed(1);
  const Tensor x = randn(shape, {dtype});
  const Tensor g = randn(shape, {dtype});
  const Tensor right = rms_gradient(cast(x, kFloat32), cast(g, kFloat32));
  return check_vjp(rms_norm, x, g, cast(spoil(right), dtype));
}

TEST(Power, AFailureSaysWhatItLooksLike) {
  const std::vector<std::pair<Spoil, std::string>> cases = {
      {[](const Tensor& dx) { return 1.05 * dx; }, "1.05 times too large everywhere"},
      {[](const Tensor& dx) { return dx / 4; }, "4 times too small everywhere"},
      {[](const Tensor& dx) { return -dx; }, "of the wrong sign everywhere"},
      {[](const Tensor& dx) { return zeros_like(dx); }, "0 everywhere"},
      {[](const Tensor& dx) { return reshape(transpose(dx, 0, 1), dx.shape()); },
       "right if transposed"},
      {[](const Tensor& dx) { return dx + (row_of(dx) == 23); }, "only the last row is wrong"},
      {[](const Tensor& dx) { return where(column_of(dx) >= 96, 0, dx); },
       "the last 4 columns are 0, and the rest is right"},
      {[](const Tensor& dx) { return where(abs(row_of(dx) - 7) <= 1, 2 * dx, dx); },
       "rows 6 to 8 are 2 times too large, and the rest is right"},
      {[](const Tensor& dx) { return where(position_of(dx) == 2399, kNan, dx); },
       "the last element is not finite, and the rest is right"},
      {[](const Tensor& dx) { return where(position_of(dx) == 1234, 0, dx); },
       "element [12, 34] is 0, and the rest is right"},
      {[](const Tensor& dx) { return where(abs(dx) < 0.6, 0, dx); },
       "some elements are 0, unwritten or flushed, and the rest is right"},
      {[](const Tensor& dx) { return dx + (position_of(dx) == 103) + (position_of(dx) == 2290); },
       "scattered elements are wrong, all within the block [1:23, 3:91]"},
      {[](const Tensor& dx) { return dx + 0.3 * sin(cast(position_of(dx), kFloat32)); },
       "wrong throughout, and by no one factor: a term may be missing"}};
  for (const auto& [spoil, diagnosis] : cases) {
    const CheckReport kernel = check_rms_kernel({24, 100}, spoil);
    EXPECT_EQ(kernel.verdict, Verdict::kFail);
    EXPECT_EQ(kernel.diagnosis, diagnosis) << kernel;
    const VjpReport claim = check_rms_claim({24, 100}, spoil);
    EXPECT_EQ(claim.verdict, Verdict::kFail);
    EXPECT_EQ(claim.claims[0].diagnosis, diagnosis) << claim;
  }
}

TEST(Power, KinksLeadNoDiagnosisAstray) {
  const auto backward = [](const Tensor& x, const Tensor& g) {
    return g * (x > 0) * (row_of(x) != 21);
  };
  manual_seed(2);
  const auto ramp = [](const Tensor& x) { return relu(x); };
  EXPECT_EQ(gradcheck(kernel_of(ramp, backward), randn({64, 64}), {.order = 1}).diagnosis,
            "row 21 is 0, and the rest is right");
}

TEST(Power, AnErrorAsLargeAsTheStatedResolutionIsCaught) {
  const Shape shape{32, 256};
  const auto expect_caught = [](const auto& check) {
    const auto right = check(unspoiled);
    ASSERT_TRUE(right.ok()) << right;
    const Resolution resolution = *right.resolution;
    EXPECT_EQ(check([&](const Tensor& dx) { return dx * (1 + 1.1 * resolution.whole); }).verdict,
              Verdict::kFail)
        << right;
    for (const int at : {0, 1000, 4321, 8191}) {
      const auto one_off = [&](const Tensor& dx) {
        const Tensor size = maximum(abs(dx), sqrt(mean(dx * dx)));
        return dx + 1.1 * resolution.element * size * (position_of(dx) == at);
      };
      EXPECT_FALSE(check(one_off).ok()) << at << " " << right;
    }
  };
  expect_caught([&](const Spoil& spoil) { return check_rms_kernel(shape, spoil); });
  for (const DType dtype : {kFloat32, kFloat16, kBFloat16})
    expect_caught([&](const Spoil& spoil) { return check_rms_claim(shape, spoil, dtype); });
}

TEST(Power, MoreRowsLeaveTheResolutionAsItIs) {
  const CheckReport few = check_rms_kernel({2, 128}, unspoiled);
  const CheckReport many = check_rms_kernel({512, 128}, unspoiled);
  ASSERT_TRUE(few.ok() && many.ok()) << few << many;
  EXPECT_LT(many.resolution->element, 2 * few.resolution->element);
  EXPECT_LT(many.resolution->whole, few.resolution->whole);
}

// Each output depends on its neighbours, so there are no blocks to find.
TEST(Power, TheEdgesAreProbedApart) {
  const auto blur = [](const Tensor& x) { return x + roll(x, 1, 0) + roll(x, -1, 1); };
  const auto backward = [](const Tensor& /*x*/, const Tensor& g) {
    return g + roll(g, -1, 0) + roll(g, 1, 1) + 0.004 * (position_of(g) == g.numel() - 1);
  };
  const CheckReport report =
      gradcheck(kernel_of(blur, backward), uniform({200, 200}, kFloat32), {.order = 1});
  ASSERT_EQ(report.verdict, Verdict::kFail) << report;
  EXPECT_EQ(report.finding->index, (Shape{199, 199}));
}

TEST(Power, ACoarseCheckIsInconclusiveUntilACompositeSharpensIt) {
  const auto loss = [](const Tensor& x) { return sum(exp(x)); };
  const auto backward = [](const Tensor& x, const Tensor& g) { return g * exp(x); };
  const Tensor x = uniform({100'000}, kFloat32);
  const CheckReport bare = gradcheck(kernel_of(loss, backward), x, {.order = 1});
  EXPECT_EQ(bare.verdict, Verdict::kInconclusive);
  EXPECT_GT(bare.resolution->element, 1);
  EXPECT_FALSE(bare.orders[0].twins);
  EXPECT_THAT(to_string(bare),
              AllOf(HasSubstr("not compared"), HasSubstr("too coarse"), Not(HasSubstr("0.0e+00"))));

  const CheckReport twinned = gradcheck(kernel_of(loss, backward, loss), x, {.order = 1});
  EXPECT_TRUE(twinned.ok()) << twinned;
  EXPECT_EQ(twinned.difference_dtype, kFloat64);
  EXPECT_TRUE(twinned.orders[0].twins);
}

TEST(Power, AZeroGradientPassesOnlyIfASlopeWouldHaveShown) {
  const auto zero = [](const Tensor& x, const Tensor& /*g*/) { return zeros_like(x); };
  const auto loss = [](const Tensor& x) { return 1 + 1e-3 * mean(x); };
  EXPECT_EQ(gradcheck(kernel_of(loss, zero), uniform({10'000}, kFloat32), {.order = 1}).verdict,
            Verdict::kInconclusive);
  // Rounding makes this loss seem to depend on a few elements only.
  const auto stairs = [](const Tensor& x) { return 1e5 + mean(x) * 40; };
  for (std::uint64_t seed = 0; seed < 10; ++seed)
    EXPECT_FALSE(gradcheck(kernel_of(stairs, zero), uniform({100, 100}, kFloat32),
                           {.order = 1, .seed = seed})
                     .ok());
  const auto steps = [](const Tensor& x) { return floor(x); };
  EXPECT_TRUE(
      gradcheck(kernel_of(steps, zero), uniform({100}, kFloat32, 1.2, 1.8), {.order = 1}).ok());
}

TEST(Power, ADerivativeThatALargeValueHidesIsInconclusive) {
  EXPECT_EQ(gradcheck([](const Tensor& x) { return x + 1e12; }, uniform({3})).verdict,
            Verdict::kInconclusive);
}

TEST(Power, TwoPercentShowsInBFloat16ThoughNoElementIsWrong) {
  const ClaimReport claim = check_rms_claim(
                                {64, 256}, [](const Tensor& dx) { return 1.02 * dx; }, kBFloat16)
                                .claims[0];
  EXPECT_EQ(claim.verdict, Verdict::kFail);
  EXPECT_EQ(claim.wrong, 0);
  EXPECT_EQ(claim.diagnosis, "1.02 times too large everywhere");
}

Tensor plain_column_sums(const Tensor& x) {
  const std::vector<float> terms = x.to_vector<float>();
  std::vector<float> sums(x.size(1));
  for (std::size_t i = 0; i < terms.size(); ++i) sums[i % sums.size()] += terms[i];
  return tensor(sums);
}

TEST(NoFalseAlarm, ALongSumMayBeAddedInAnyOrder) {
  const Shape shape{16'384, 8};
  const Tensor mixed = randn(shape);
  const Tensor bias = randn({8});
  const auto add_bias = [&](const Tensor& b) { return broadcast_to(b, shape) + 1; };
  for (const Tensor& g : {mixed, abs(mixed), sort(mixed, 0).values, full(shape, 0.1)}) {
    const VjpReport report = check_vjp(add_bias, bias, g, plain_column_sums(g));
    EXPECT_TRUE(report.ok()) << report;
    EXPECT_EQ(check_vjp(add_bias, bias, g, 1.02 * plain_column_sums(g)).verdict, Verdict::kFail);
  }

  const auto backward = [](CustomCall& call) {
    return call.grad().dtype() == kFloat32 ? plain_column_sums(call.grad()) : sum(call.grad(), 0);
  };
  for (const CustomPart& composite : {CustomPart(), CustomPart(add_bias)}) {
    const CheckReport report =
        gradcheck(custom_op("bias", {add_bias, composite, backward}), bias, {.order = 1});
    EXPECT_TRUE(report.ok()) << report;
  }
}

TEST(NoFalseAlarm, AFormulaMayBeMoreExactThanOurs) {
  const auto slope = [](const Tensor& x) { return 1 / square(cosh(x)); };
  const auto hyperbolic = [](const Tensor& x) { return tanh(x); };
  const CustomOp op = custom_op("exact", {hyperbolic, hyperbolic, [&](CustomCall& call) {
                                            return call.grad() * slope(call.input(0));
                                          }});
  for (const DType dtype : {kFloat64, kFloat32}) {
    const Tensor x = tensor({20.0, 1.0, -9.0}, {dtype});
    EXPECT_TRUE(check_vjp(tanh, x, ones_like(x), slope(x)).ok()) << dtype;
    EXPECT_TRUE(gradcheck(op, x, {.order = 1}).ok()) << dtype;
  }
}

TEST(NoFalseAlarm, AKernelMayCancelWhereOursDoesNot) {
  const Tensor x = linspace(-9, 9, 2000);
  const auto textbook = [](const Tensor& t) { return 0.5 * t * (1 + erf(t / std::sqrt(2))); };
  const auto backward = [&](const Tensor& t, const Tensor& g) {
    return vjp(textbook, t, g).derivative;
  };
  for (const CustomPart& composite :
       {CustomPart(), CustomPart([](const Tensor& t) { return gelu(t); })}) {
    const CheckReport report = gradcheck(kernel_of(textbook, backward, composite), x, {.order = 1});
    EXPECT_TRUE(report.ok()) << report;
  }

  const Tensor inner = tanh(0.7978845608028654 * (x + 0.044715 * x * x * x));
  const Tensor slope = 0.5 * (1 + inner) +
                       0.5 * x * (1 - inner * inner) * 0.7978845608028654 * (1 + 0.134145 * x * x);
  const auto approximate = [](const Tensor& t) { return gelu(t, {GeluApproximation::kTanh}); };
  EXPECT_TRUE(check_vjp(approximate, x, ones_like(x), slope).ok());

  const Tensor logits = 1000 + 8 * randn({200, 8});
  const auto total = [](const Tensor& t) { return logsumexp(t, 1, {.keepdim = true}); };
  EXPECT_TRUE(check_vjp(total, logits, ones({200, 1}), exp(logits - total(logits))).ok());
}

TEST(NoFalseAlarm, TheUsersToleranceAlsoCoversAKernelsValue) {
  const auto exact = [](const Tensor& x) { return x * x; };
  const CustomOp op = kernel_of([&](const Tensor& x) { return 1.001 * exact(x); },
                                [](const Tensor& x, const Tensor& g) { return 2 * x * g; }, exact);
  const Tensor x = uniform({5}, kFloat32);
  EXPECT_EQ(gradcheck(op, x, {.order = 1}).verdict, Verdict::kFail);
  EXPECT_TRUE(gradcheck(op, x, {.order = 1, .rtol = 0.002}).ok());
}

TEST(Power, TheLargestErrorIsRelativeAndAbsentIfNothingWasJudged) {
  const auto error = [](double cotangent, double claim) {
    const Tensor x = tensor({1.0F, 2.0F});
    return check_vjp([](const Tensor& t) { return 2 * t; }, x, full_like(x, cotangent),
                     full_like(x, claim))
        .claims[0]
        .error;
  };
  EXPECT_EQ(error(1, 2.5), 0.25);
  EXPECT_EQ(error(1, kNan), kInf);
  EXPECT_EQ(error(kNan, 2), std::nullopt);
}

TEST(NoFalseAlarm, AMaskThatRoundingFlipsLeavesOpenOnlyWhatItReaches) {
  // In the first row, 1 + 1e-8 - 1 is 0 in float32.
  const auto f = [](const Tensor& x) { return relu(1 + select(x, 1, 0) - 1) + select(x, 1, 1); };
  const Tensor x = tensor({{1e-8F, 2.0F}, {0.5F, 2.0F}});
  const ClaimReport flipped =
      check_vjp(f, x, ones({2}), tensor({{0.0F, 1.0F}, {1.0F, 1.0F}})).claims[0];
  EXPECT_EQ(flipped.verdict, Verdict::kInconclusive);
  EXPECT_EQ(flipped.unjudged, 1);
  const ClaimReport wrong =
      check_vjp(f, x, ones({2}), tensor({{0.0F, 1.0F}, {0.0F, 1.0F}})).claims[0];
  ASSERT_EQ(wrong.wrong, 1);
  EXPECT_EQ(wrong.worst[0].index, (Shape{1, 0}));
}

TEST(NoFalseAlarm, AReluNetworkInHalfPrecisionDoesNotFail) {
  for (const DType dtype : {kFloat16, kBFloat16}) {
    manual_seed(3);
    const std::vector<Tensor> inputs = {randn({64, 48}, {dtype}), randn({48, 96}, {dtype}) / 7,
                                        randn({96, 96}, {dtype}) / 7};
    const auto net = [](const std::vector<Tensor>& in) {
      return relu(matmul(relu(matmul(in[0], in[1])), in[2]));
    };
    const Tensor g = randn({64, 96}, {dtype});
    const VjpReport report = check_vjp(net, inputs, g, vjp(net, inputs, std::vector{g}).derivative);
    EXPECT_NE(report.verdict, Verdict::kFail) << report;
  }
}

TEST(NoFalseAlarm, AMismatchShowsTheDigitsThatDiffer) {
  const VjpReport report =
      check_vjp([](const Tensor& x) { return sum(x); }, tensor({3.0}), {}, tensor({1 + 1e-12}));
  EXPECT_EQ(report.verdict, Verdict::kFail);
  EXPECT_THAT(to_string(report), HasSubstr("1.000000000001 "));
}

TEST(Progress, IsToldOfEachEvaluation) {
  std::vector<std::string> lines;
  const CheckProgress listen = [&](const std::string& line) { lines.push_back(line); };
  const CheckReport report = gradcheck(sin, uniform({3}), {.progress = listen});
  EXPECT_EQ(std::ssize(lines), report.evaluations);
  EXPECT_THAT(lines, testing::Contains(HasSubstr("order 2, finite differences")));
  lines.clear();
  check_vjp(sin, tensor(0.0), {}, tensor(1.0), {.progress = listen});
  EXPECT_FALSE(lines.empty());
}

TEST(ErrorMap, ShowsWhereALargeGradientIsWrong) {
  const auto spoil = [](const Tensor& dx) { return dx + (position_of(dx) == 199 * 300 + 150); };
  const ErrorMap map = check_rms_claim({200, 300}, spoil).claims[0].map;
  ASSERT_EQ(map.columns, 128);
  ASSERT_EQ(map.cells.size(), 64U * 128);
  EXPECT_GT(map.cells[63 * 128 + 64], 1);
  EXPECT_EQ(std::count_if(map.cells.begin(), map.cells.end(), [](float cell) { return cell <= 1; }),
            64 * 128 - 1);
}

TEST(Html, KeepsNamesAsTextAndNeedsNoOtherFile) {
  VjpReport report = check_rms_claim({4, 8}, [](const Tensor& dx) { return -dx; });
  report.claims[0].name = "<script>a & \"b\"</script>";
  EXPECT_THAT(to_html(report),
              AllOf(HasSubstr("<h2>&lt;script&gt;a &amp; &quot;b&quot;&lt;/script&gt;"),
                    HasSubstr("check: fail"), HasSubstr("<rect"), Not(HasSubstr("<script")),
                    Not(HasSubstr("src=")), Not(HasSubstr("href="))));
}

using HtmlFlag = InFolder;

TEST_F(HtmlFlag, WritesThePageWhateverTheVerdictAndReplacesNoData) {
  const auto check = [&](const char* program, const std::string& page) {
    return std::vector<std::string>{"check", program, "--in", "x=[1,2]", "--html", page};
  };
  EXPECT_EQ(command(check("sin(x)", path("a.html"))).status, 0);
  EXPECT_THAT(read(path("a.html")),
              AllOf(HasSubstr("check: pass"), HasSubstr("<h2>x, of shape [2]")));
  EXPECT_EQ(command(check("x * detach(x)", path("a.html"))).status, 1);
  EXPECT_THAT(read(path("a.html")), HasSubstr("2 times too small everywhere"));

  EXPECT_TRUE(is_refused(check("sin(x)", path("x.npy")), "ends in .html"));
  EXPECT_TRUE(is_refused(check("sin(x)", path("no/a.html")), "No such file"));
  EXPECT_TRUE(is_refused(check("sine(x)", path("b.html")), "sine"));
  EXPECT_EQ(file_count(), 1);
}

}  // namespace
}  // namespace twingrad
