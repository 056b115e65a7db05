// Fused groups at their edges: every dtype, odd layouts and sizes, extreme values, and threads.
#include "tests/support/support.h"

namespace twingrad {
namespace {

template <class F, class... Tensors>
testing::AssertionResult fuses_and_agrees(const F& f, double tolerance,
                                          const Tensors&... arguments) {
  const auto compiled = compile(f);
  const Tensor y = compiled(arguments...);
  if (compiled.explain().find("group over") == std::string::npos)
    return testing::AssertionFailure() << compiled.explain();
  return is_close(y, f(arguments...), tolerance, tolerance);
}

TEST(FusedKernel, KeepsTheBitsOfElementwiseOpsInEveryDtypeAndSize) {
  for (const DType dtype :
       {kBool, kInt32, kInt64, kFloat16, kBFloat16, kFloat32, kFloat64, kComplex64, kComplex128}) {
    const auto f = [dtype](const Tensor& x) {
      const Tensor a = cast(9 * x, dtype);
      const Tensor b = cast(a + 2, dtype);
      return where(a == b, a * 3, a * b + a) + cast(b, kBool);
    };
    for (const Shape& shape : {Shape{}, Shape{1, 1}, Shape{3}, Shape{70, 33}, Shape{2, 2500}}) {
      EXPECT_TRUE(fuses_and_agrees(f, 0, uniform(shape))) << dtype << shape;
    }
  }
}

TEST(FusedKernel, AChainOfScalarsHasTheBitsOfEagerExecution) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    Tensor y = a;
    for (int i = 0; i < 50; ++i) y = (sin(y) * a - b) / (2 + cast(y < 0, a.dtype())) + 0.1;
    return stack(grad(y, {a, b}));
  };
  for (const DType dtype : {kFloat16, kFloat32, kFloat64}) {
    EXPECT_TRUE(fuses_and_agrees(f, 0, full({}, 0.9, {dtype}).requires_grad_(),
                                 full({}, 0.2, {dtype}).requires_grad_()));
  }
}

TEST(FusedKernel, ScalarsThatDoNotWaitForEachOtherKeepTheirBitsToo) {
  const auto f = [](const Tensor& x) {
    Tensor total = zeros({}, {x.dtype()});
    for (int i = 0; i < 11; ++i) total = exp(select(x, 0, i)) + tanh(total) * exp(-total);
    return total;
  };
  for (const DType dtype : {kFloat32, kFloat64})
    EXPECT_TRUE(fuses_and_agrees(f, 0, uniform({11}, dtype)));
}

TEST(FusedKernel, AScalarProductThatOthersReadStaysAvailable) {
  const auto f = [](const Tensor& a, const Tensor& b) {
    const Tensor twice = a * b;
    const Tensor returned = twice * a;
    return stack({returned, returned + b, (twice + a * a) * (b * b), exp(a * 3) + b * 7});
  };
  for (const DType dtype : {kFloat32, kFloat64})
    EXPECT_TRUE(fuses_and_agrees(f, 0, full({}, 0.3, {dtype}), full({}, 0.7, {dtype}))) << dtype;
}

TEST(FusedKernel, ReadsOperandsOfAnyLayout) {
  const Tensor big = uniform({12, 50, 14});
  const Tensor x = uniform({6, 50, 7});
  for (const Tensor& other : {uniform({6, 1, 7}), uniform({50, 1}), uniform({6, 1, 1}),
                              permute(uniform({7, 50, 6}), {2, 1, 0}),
                              slice(slice(big, 0, 3, 9), 2, 0, 14, {.step = 2})}) {
    EXPECT_TRUE(fuses_and_agrees([](const Tensor& a, const Tensor& b) { return sin(a * b) + b; }, 0,
                                 x, other))
        << other.shape();
  }
}

TEST(FusedKernel, BroadcastsAlongAndAcrossVeryLongRows) {
  const auto f = [](const Tensor& column, const Tensor& row) {
    return sin(column * row) * row + column;
  };
  for (const std::int64_t length : {2049, 4096, 70'001}) {
    EXPECT_TRUE(fuses_and_agrees(f, 0, uniform({5, 1}), uniform({length})));
    EXPECT_TRUE(fuses_and_agrees(f, 0, uniform({2, 3, 1}, kFloat32),
                                 slice(uniform({3, length + 3}, kFloat32), 1, 2, length + 2)));
  }
}

TEST(FusedKernel, SlicesJoinsAndPadsColumns) {
  const auto f = [](const Tensor& x) {
    const Tensor y = sin(x);
    const Tensor joined =
        cat({slice(y, 1, 4, 5), slice(y, 1, 0, 5, {.step = 2}), cast(y, kFloat32)}, 1);
    return cat({joined, grad(sum(square(joined)), x)}, 1);
  };
  EXPECT_TRUE(fuses_and_agrees(f, 0, uniform({333, 5}).requires_grad_()));
}

TEST(FusedKernel, MultipliesMatricesOfAnyWidth) {
  const auto f = [](const Tensor& x, const Tensor& w, const Tensor& b) {
    const Tensor y = tanh(linear(x, w, b));
    return cat({flatten(y), flatten(grad(mean(y * y), w))});
  };
  for (const std::int64_t rows : {2, 97, 1000}) {
    for (const auto& [in, out] : {std::pair(1, 3), std::pair(17, 1), std::pair(5, 100)}) {
      for (const DType dtype : {kFloat32, kFloat64}) {
        const Tensor bias = slice(uniform({2 * out}, dtype), 0, 0, 2 * out, {.step = 2});
        EXPECT_TRUE(fuses_and_agrees(f, dtype == kFloat32 ? 1e-5 : 1e-13,
                                     uniform({rows, in}, dtype),
                                     uniform({out, in}, dtype).requires_grad_(), bias));
      }
    }
  }
}

TEST(FusedKernel, ASumOverflowsOnlyWhereItsResultDoes) {
  for (const auto& [dtype, huge] : {std::pair(kFloat32, 0x1p127), std::pair(kFloat64, 0x1p1023)}) {
    const auto mean_along = [](const Dims& dims) {
      return compile([dims](const Tensor& x) { return mean(-x, dims); });
    };
    const Tensor x = full({3000, 2}, huge, {dtype});
    EXPECT_TRUE(has_values(mean_along({})(x), {-huge}));
    EXPECT_TRUE(has_values(mean_along(0)(x), {-huge, -huge}));
    EXPECT_TRUE(has_values(mean_along(1)(x), Values(3000, -huge)));
    EXPECT_TRUE(has_values(compile([](const Tensor& a) { return sum(-a); })(x), {-kInf}));
  }
}

TEST(FusedKernel, ReductionsPassOnNanAndInf) {
  const Tensor x = tensor({{kNan, 1.0}, {kInf, 1.0}, {kInf, -kInf}, {2.0, 3.0}});
  EXPECT_TRUE(
      has_values(compile([](const Tensor& a) { return sum(-a, 1); })(x), {kNan, -kInf, kNan, -5}));
  EXPECT_TRUE(has_values(compile([](const Tensor& a) { return sum(-a, 0); })(x), {kNan, kInf}));
  EXPECT_TRUE(
      has_values(compile([](const Tensor& a) { return amax(-a, 1); })(x), {kNan, -1, kInf, -2}));
}

TEST(FusedKernel, ASumOverNoDimKeepsTheSignOfZero) {
  EXPECT_TRUE(
      has_values(compile([](const Tensor& a) { return 1 / sum(-a); })(tensor(0.0)), {-kInf}));
}

TEST(FusedKernel, ALongSumDoesNotDrift) {
  const Tensor total = compile([](const Tensor& x) { return sum(x * 0.1); })(ones({3'000'000}));
  EXPECT_TRUE(has_values(total, {3e6 * 0.1F}, 1e-6));
}

TEST(FusedKernel, SegmentsLeaveOutTheRowsBeyondTheirPointers) {
  const auto f = compile([](const Tensor& x, const Tensor& pointers) {
    const Tensor y = segment_sum_csr(x * x, pointers);
    return cat({y, grad(sum(y), x)});
  });
  const Tensor x = variable({1, 2, 3, 4});
  f(x, tensor({0, 2, 4}));
  EXPECT_TRUE(has_values(f(x, tensor({1, 1, 3})), {0, 13, 0, 4, 6, 0}));
}

TEST(FusedKernel, GivesTheSameBitsOnAnyNumberOfThreads) {
  const Tensor w = uniform({16, 16}, kFloat32).requires_grad_();
  const Tensor nodes = uniform({3000, 16}, kFloat32).requires_grad_();
  const Tensor index = randint(3000, {200'000});
  const auto f = compile([&] {
    const Tensor loss = mean(tanh(linear(index_select(nodes, 0, index), w)));
    const std::vector<Tensor> gradients = grad(loss, {w, nodes});
    return cat({flatten(loss), flatten(gradients[0]), flatten(gradients[1])});
  });
  const auto on_threads = [&](int count) {
    const ThreadsGuard threads(count);
    return f();
  };
  const Tensor expected = on_threads(1);
  for (const int count : {2, 3, 7}) EXPECT_TRUE(is_close(on_threads(count), expected));
}

}  // namespace
}  // namespace twingrad
