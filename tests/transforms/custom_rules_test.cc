// A custom op's `jvp` and `batch`.
#include "tests/support/support.h"

namespace twingrad {
namespace {

// y = w x², whose kernel and backward count their runs, and share state that the tape cannot see.
class CustomRules : public testing::Test {
 protected:
  CustomRules() {
    parts.kernel = [this](CustomCall& call) {
      ++kernels;
      call.save(square(call.input(0)));
      return call.input(1) * square(call.input(0));
    };
    parts.backward = [this](CustomCall& call) {
      ++backwards;
      return std::pair(2 * call.grad() * call.input(0) * call.input(1),
                       call.grad() * call.saved<Tensor>());
    };
  }

  static Tensor product(const Tensor& x, const Tensor& w) { return w * x * x; }
  static Tensor slope(CustomCall& call) {
    const Tensor& x = call.input(0);
    return x * (2 * call.input(1) * call.tangent(0) + x * call.tangent(1));
  }

  CustomOpParts parts;
  int kernels = 0;
  int backwards = 0;
  const Tensor x = tensor({2.0, 3.0});
  const Tensor w = tensor({5.0, 7.0});
  const Tensor xs = uniform({20, 2});
};

TEST_F(CustomRules, AJvpServesWhereTheBackwardCannotBeTransposed) {
  EXPECT_FAILS(jvp(custom_op("op", parts), {x, w}, {x, w}), kNoGradient, "jvp", "backward of op");
  parts.jvp = [](CustomCall& call) { return slope(call).detach(); };
  const CustomOp op = custom_op("op", parts);
  EXPECT_TRUE(has_values(jvp(op, {x, w}, {ones_like(x), Tensor()}).derivative[0], {20, 42}));
  const auto tall = [&](const Tensor& at) { return repeat_interleave(op(at, w), 2); };
  EXPECT_TRUE(has_values(jacobian(tall, x), {20, 0, 20, 0, 0, 42, 0, 42}));
  EXPECT_EQ(backwards, 1);
  EXPECT_FAILS(taylor(tall, x, x, 2), kNoGradient, "taylor", "the jvp of op");
}

TEST_F(CustomRules, AJvpOfOpsGivesEveryOtherDerivative) {
  const CustomOp op = custom_op("op", {.kernel = product, .jvp = slope});
  const CheckReport report = gradcheck(op, {x, w}, {.order = 3, .transforms = true});
  EXPECT_TRUE(report.ok()) << report;
  EXPECT_TRUE(has_values(
      taylor([&](const Tensor& at) { return op(at, at); }, x, ones_like(x), 3)[3], {6, 6}));

  const auto hidden = [](CustomCall& call) { return slope(call).detach(); };
  EXPECT_FAILS(vjp(custom_op("op", {.kernel = product, .jvp = hidden}), {x, w}, {x}), kNoGradient,
               "vjp", "the jvp of op");
  EXPECT_TRUE(gradcheck(custom_op("op", {.composite = product, .jvp = hidden}), {x, w},
                        {.transforms = true})
                  .ok());
}

TEST_F(CustomRules, AJvpOfTheWrongFormIsRefused) {
  const auto tangents_of = [&](const CustomPart& rule) {
    jvp(custom_op("op", {.kernel = product, .jvp = rule}), {x, w}, {x, w});
  };
  EXPECT_FAILS(tangents_of([](CustomCall& call) { return sum(call.tangent()); }), kShape, "jvp",
               "jvp of op");
  EXPECT_FAILS(tangents_of([](CustomCall& call) { return call.inputs(); }), kInvalidArgument, "jvp",
               "one for each output");
}

TEST_F(CustomRules, ABatchRuleSparesTheLoopInDerivativesToo) {
  std::optional<CustomOp> op;
  parts.batch = [&](const Tensor& many, const Tensor& weights) { return (*op)(many, weights); };
  op = custom_op("op", parts);
  const auto gradients = [&](const Tensor& sample) {
    return value_and_grad([&](const Tensor& weight) { return sum((*op)(sample, weight)); }, w)
        .derivative;
  };
  EXPECT_TRUE(is_close(vmap(gradients, xs), xs * xs));
  // Once for the recording, and once for the batch.
  EXPECT_EQ(kernels, 2);
  EXPECT_EQ(backwards, 2);
  const auto total = [&](const Tensor& all) {
    return sum(vmap(*op, {all, w}, {.in_dims = {0, std::nullopt}})[0]);
  };
  EXPECT_TRUE(is_close(value_and_grad(total, xs).derivative, 2 * xs * w));
  EXPECT_EQ(kernels, 4);
}

TEST_F(CustomRules, ABatchRuleOffTheTapeLeavesDerivativesToTheLoop) {
  int batches = 0;
  parts.batch = [&](CustomCall& call) {
    batches += call.is_mapped(0) && !call.is_mapped(1) ? 1 : 0;
    return product(call.input(0).detach(), call.input(1).detach());
  };
  const CustomOp op = custom_op("op", parts);
  const auto f = [&](const Tensor& sample) { return sum(op(sample, w)); };
  EXPECT_TRUE(is_close(vmap(f, xs), sum(product(xs, w), 1), 1e-14));
  EXPECT_EQ(batches, 1);
  EXPECT_EQ(kernels, 1);
  const auto gradient = [&](const Tensor& sample) { return value_and_grad(f, sample).derivative; };
  EXPECT_TRUE(is_close(vmap(gradient, xs), 2 * xs * w));
  const auto total = [&](const Tensor& all) { return sum(vmap(f, all)); };
  EXPECT_TRUE(is_close(value_and_grad(total, xs).derivative, 2 * xs * w));
}

TEST_F(CustomRules, ABatchRuleThatMapsItsOwnOpEndsInTheLoop) {
  std::optional<CustomOp> op;
  parts.batch = [&](const Tensor& many, const Tensor& weights) {
    return vmap(*op, {many, weights});
  };
  op = custom_op("op", parts);
  EXPECT_TRUE(is_close(vmap(*op, {xs, xs})[0], xs * square(xs)));
}

TEST_F(CustomRules, VmapRefusesAMappedTensorThatIsNoInput) {
  const CustomOp scaled = custom_op("scaled", {.kernel = [](CustomCall& call) {
                                      return call.input(0) * call.attributes<Tensor>();
                                    }});
  const auto by_attribute = [&](const Tensor& a) { return scaled({a}, a)[0]; };
  EXPECT_FAILS(vmap(by_attribute, xs), kNotCompilable, "mul", "not among its inputs");
  const auto by_capture = [](const Tensor& a) {
    const Tensor peak = amax(a);
    return custom_op("op", {.kernel = [&](const Tensor& b) { return b * peak.item<double>(); }})(a);
  };
  EXPECT_THROW(vmap(by_capture, xs), Error);
  EXPECT_THROW(Graph(by_capture, {x}), Error);
  EXPECT_THROW(vmap([&](const Tensor& row) { return vmap(by_capture, row); }, xs), Error);
  const auto for_backward = [](const Tensor& a) {
    return custom_op("op", {exp, {}, [a](CustomCall& call) { return call.grad() * exp(a); }})(a);
  };
  EXPECT_FAILS(vmap(for_backward, xs), kNotCompilable, "vmap", "make it an input");
}

TEST_F(CustomRules, VmapLetsAKernelKeepATensorOrANumberForItsBackward) {
  Tensor kept;
  const CustomOp op =
      custom_op("op", {.kernel = [&](const Tensor& a) { return kept = exp(a); },
                       .backward = [&](CustomCall& call) { return call.grad() * kept; }});
  const auto gradient = [&](const Tensor& a) { return vjp(op, a, ones_like(a)).derivative; };
  EXPECT_TRUE(is_close(vmap(gradient, xs), exp(xs)));
  double peak = 0;
  const CustomOp scaled = custom_op(
      "scaled", {.kernel = [&](const Tensor& a) { return a * (peak = amax(a).item<double>()); },
                 .backward = [&](CustomCall& call) { return call.grad() * peak; }});
  const auto slope = [&](const Tensor& a) { return vjp(scaled, a, ones_like(a)).derivative; };
  EXPECT_TRUE(has_values(vmap(slope, tensor({{1.0, 2.0}, {5.0, 3.0}})), {2, 2, 5, 5}));
  EXPECT_TRUE(is_close(diagonal(jacobian(op, x)), exp(x)));
}

TEST_F(CustomRules, GradcheckFindsAWrongJvpAndAWrongBatchRule) {
  const auto faults_of = [&](const CustomOpParts& wrong) {
    const CustomOp op = custom_op("op", wrong);
    EXPECT_TRUE(gradcheck(op, {x, w}, {.order = 1}).ok());
    const CheckReport report = gradcheck(op, {x, w}, {.order = 1, .transforms = true});
    EXPECT_EQ(report.verdict, Verdict::kFail);
    return to_string(report);
  };
  CustomOpParts wrong = parts;
  wrong.jvp = [](CustomCall& call) { return 1.001 * slope(call); };
  EXPECT_THAT(faults_of(wrong), testing::HasSubstr("forward vs reverse: failed"));
  wrong.composite = product;
  EXPECT_THAT(faults_of(wrong), testing::HasSubstr("forward vs reverse: failed"));
  wrong = parts;
  wrong.batch = [](const Tensor& many, const Tensor& weights) {
    return product(many, select(weights, 0, 0));
  };
  EXPECT_THAT(faults_of(wrong), testing::HasSubstr("vmap vs loop: failed"));

  wrong.batch = [](const Tensor& many, const Tensor& /*weights*/) { return sum(many, 0); };
  EXPECT_FAILS(vmap(custom_op("op", wrong), {xs, xs}), kShape, "vmap", "batch rule of op");
}

}  // namespace
}  // namespace twingrad
