#include "tests/support/support.h"
#include "twingrad/autograd/op/dispatch.h"

namespace twingrad {
namespace {

using detail::call_all;
using detail::op;

struct Operands {
  explicit Operands(DType dtype)
      : g(uniform({2, 19}, dtype)),
        x(uniform({19}, dtype)),
        y(uniform({2, 1}, dtype, 0.5, 2)),
        u(uniform({2, 19}, dtype)),
        v(uniform({2, 19}, dtype)) {}
  Tensor g, x, y, u, v;
};

// The textbook derivatives, with their squares and cubes, for (g, x, y).
std::vector<Tensor> textbook(const Operands& in, bool has_u, bool has_v) {
  const Tensor u = in.u * has_u;
  const Tensor v = in.v * has_v;
  const Tensor y2 = in.y * in.y;
  return {u / in.y - v * in.x / y2, -in.g * conj(v / y2),
          in.g * conj(2 * v * in.x / (y2 * in.y) - u / y2)};
}

TEST(DivideKernel, TheDoubleGradientIsRightForEverySubsetOfCotangentsAndOutputs) {
  for (const DType dtype : {kFloat64, kComplex128}) {
    const Operands in(dtype);
    for (const Backward path : kPaths) {
      const BackwardGuard guard(path);
      for (unsigned subset = 0; subset < 32; ++subset) {
        const bool has_u = (subset & 8U) != 0;
        const bool has_v = (subset & 16U) != 0;
        const detail::Tensors results =
            call_all(op<"div_double_grad">(),
                     {in.g, in.x, in.y, has_u ? in.u : Tensor(), has_v ? in.v : Tensor()},
                     {.wanted = subset & 7U});
        const std::vector<Tensor> expected = textbook(in, has_u, has_v);
        for (unsigned k = 0; k < 3; ++k) {
          ASSERT_EQ(results[k].defined(), (subset >> k & 1U) != 0) << subset;
          if (!results[k].defined()) continue;
          EXPECT_TRUE(is_close(results[k], expected[k], 1e-12, 1e-13)) << subset << " " << k;
        }
      }
    }
  }
}

TEST(Divide, TheEngineAsksForEachSubsetAndSumsItBackToShape) {
  const Operands in(kComplex128);
  const std::vector<Tensor> inputs = {in.g.requires_grad_(), in.x.requires_grad_(),
                                      in.y.requires_grad_()};
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    for (const std::size_t first : {1, 2}) {
      // The cotangent of a summed gradient is constant along the summed dims.
      const Tensor cotangent = uniform(inputs[first].shape(), kComplex128);
      Operands seen = in;
      seen.u = seen.v = cotangent;
      const std::vector<Tensor> expected = textbook(seen, first == 1, first == 2);
      const Tensor d =
          grad(in.x / in.y, inputs[first], {.grad_outputs = in.g, .create_graph = true});
      for (std::size_t k = 0; k < 3; ++k) {
        const Tensor h = grad(
            d, inputs[k], {.grad_outputs = cotangent, .retain_graph = true, .allow_unused = true});
        const Tensor whole = broadcast_to(expected[k], {2, 19});
        EXPECT_TRUE(is_close(h, sum_to(whole, inputs[k].shape()), 1e-12, 1e-12));
      }
    }
  }
}

TEST(Divide, TheDoubleGradientAllocatesOnlyItsWantedOutputs) {
  const Tensor x = ones({1 << 18});
  const std::int64_t before = memory_stats().allocated_bytes;
  reset_peak_memory();
  call_all(op<"div_double_grad">(), {x, x, x, x, x}, {.wanted = 0b101});
  EXPECT_EQ((memory_stats().peak_bytes - before) >> 20, 2);
}

TEST(Divide, AnAbsentCotangentLeavesNoNanBehind) {
  const Tensor one = ones({1});
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const detail::Tensors results =
        call_all(op<"div_double_grad">(), {one, one * kInf, one, one, Tensor()});
    EXPECT_TRUE(has_values(cat({results.begin(), results.end()}), {1, 0, -1}));
  }
}

TEST(Divide, NoOrderSquaresTheDenominator) {
  for (const Backward path : kPaths) {
    const BackwardGuard guard(path);
    const auto large =
        derivatives([](const Tensor& y) { return 0x1p127 / y; }, variable({0x1p64}, kFloat32), 2);
    EXPECT_TRUE(has_values(cat(large), {-0x1p-1, 0x1p-64}));
    const auto small =
        derivatives([](const Tensor& y) { return 0x1p-120 / y; }, variable({0x1p-40}, kFloat32), 3);
    EXPECT_TRUE(has_values(cat(small), {-0x1p-40, 2, -6 * 0x1p40}));
    const auto far =
        derivatives([](const Tensor& y) { return 0x1p900 / y; }, variable({0x1p600}), 2);
    EXPECT_TRUE(has_values(cat(far), {-0x1p-300, 0x1p-899}));
    const Tensor z = tensor(std::complex<float>(0, 0x1p100F)).requires_grad_();
    EXPECT_TRUE(is_close(grad(real(z.detach() / z), z), tensor(Complex(0, -0x1p-100))));
  }
}

}  // namespace
}  // namespace twingrad
