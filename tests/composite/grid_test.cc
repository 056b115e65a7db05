// Fourier transforms and convolutions against the sums that define them.
#include <numbers>

#include "tests/support/support.h"

namespace twingrad {
namespace {

Tensor fourier_matrix(std::int64_t n) {
  const Tensor turns = cast(remainder(outer(arange(n), arange(n)), n), kFloat64) / n;
  return exp(turns * Complex(0, -2 * std::numbers::pi));
}

TEST(FourierKernel, IsItsSumAtShortLongAndPrimeLengths) {
  for (const std::int64_t n : {1, 2, 7, 16, 64, 97, 130, 217, 256, 360, 509, 514}) {
    const Tensor x = uniform({19, n});
    const Tensor z = x + uniform({19, n}) * Complex(0, 1);
    const Tensor matrix = fourier_matrix(n);
    const Tensor half = matmul(cast(x, kComplex128), matrix)[{kAll, Slice(0, n / 2 + 1)}];
    for (const auto& [real, complex, error] :
         {std::tuple(kFloat64, kComplex128, 1e-11), std::tuple(kFloat32, kComplex64, 1e-4)}) {
      SCOPED_TRACE(testing::Message() << n << " in " << real);
      EXPECT_TRUE(is_close(fft(cast(z, complex)), cast(matmul(z, matrix), complex), 0, error));
      EXPECT_TRUE(is_close(transpose(ifft(transpose(cast(z, complex), 0, 1), {.dim = 0}), 0, 1),
                           cast(matmul(z, conj(matrix)) / n, complex), 0, error));
      EXPECT_TRUE(is_close(rfft(cast(x, real)), cast(half, complex), 0, error));
      EXPECT_TRUE(is_close(irfft(cast(half, complex), {.n = n}), cast(x, real), 0, error));
    }
  }
}

TEST(Fourier, FindsOneWaveInALongLine) {
  for (const std::int64_t n : {100'000, 100'003}) {
    const Tensor turns = cast(arange(n) * 777 % n, kFloat64) / n;
    EXPECT_TRUE(is_close(fft(exp(turns * Complex(0, 2 * std::numbers::pi))) / n,
                         cast(arange(n) == 777, kComplex128), 0, 1e-14));
  }
}

TEST(Fourier, KeepsTheEnergyAndSoItsGradient) {
  const Tensor x = uniform({6, 131}).requires_grad_();
  const Tensor energy = sum(square(abs(fft2(x, {.norm = FftNorm::kOrtho}))));
  EXPECT_TRUE(is_close(grad(energy, x), 2 * x, 0, 1e-13));
}

// One slice of the padded input for each tap of the kernel.
Tensor conv2d_by_taps(const Tensor& x, const Tensor& w, std::int64_t stride, std::int64_t padding,
                      std::int64_t dilation, std::int64_t groups) {
  const Tensor padded = pad(x, {padding, padding, padding, padding});
  const auto window = [&](std::int64_t dim, std::int64_t tap) {
    return Slice(tap * dilation, padded.size(dim) - (w.size(dim) - 1 - tap) * dilation, stride);
  };
  std::vector<Tensor> terms;
  for (std::int64_t i = 0; i < w.size(2); ++i) {
    for (std::int64_t j = 0; j < w.size(3); ++j) {
      const Tensor seen = padded[{kEllipsis, window(2, i), window(3, j)}];
      terms.push_back(einsum("ngchw,goc->ngohw",
                             {reshape(seen, {x.size(0), groups, -1, seen.size(2), seen.size(3)}),
                              reshape(w[{kEllipsis, i, j}], {groups, -1, w.size(1)})}));
    }
  }
  return flatten(sum(stack(terms), 0), {1, 2});
}

TEST(Convolution, AndBothItsGradientsAreSumsOverTheTaps) {
  struct Case {
    std::int64_t size, stride, padding, dilation, groups;
  };
  for (const auto [size, stride, padding, dilation, groups] :
       {Case{5, 1, 0, 1, 1}, Case{9, 2, 3, 2, 2}, Case{70, 1, 1, 1, 1}, Case{83, 3, 2, 1, 6}}) {
    const Tensor x = uniform({3, 6, size, size + 2}).requires_grad_();
    const Tensor w = uniform({12, 6 / groups, 3, 2}).requires_grad_();
    const Tensor ours = conv2d(x, w, {}, {stride, padding, dilation, groups});
    const Tensor expected = conv2d_by_taps(x, w, stride, padding, dilation, groups);
    EXPECT_TRUE(is_close(ours, expected, 0, 1e-13)) << size;
    const std::vector<Tensor> slopes = grad(sum(sin(ours)), {x, w});
    const std::vector<Tensor> expected_slopes = grad(sum(sin(expected)), {x, w});
    EXPECT_TRUE(is_close(slopes[0], expected_slopes[0], 0, 1e-12)) << size;
    EXPECT_TRUE(is_close(slopes[1], expected_slopes[1], 0, 1e-10)) << size;
  }
}

TEST(Convolution, RefusesAKernelThatIsLargerThanItsInput) {
  EXPECT_FAILS(conv1d(ones({1, 1, 4}), ones({1, 1, 3}), {}, {.dilation = 2}), kShape, "conv1d",
               "larger");
  EXPECT_FAILS(max_pool2d(ones({1, 1, 4, 2}), 3), kShape, "max_pool2d", "larger");
  EXPECT_FAILS(conv1d(ones({1, 2, 4}), ones({1, 3, 3})), kShape, "conv1d", "channels");
}

TEST(Pooling, TheFirstOfATieWinsAndPaddingNever) {
  const Tensor x = variable({-kInf, -kInf, 3, 3, -1});
  const Tensor y = max_pool1d(reshape(x, {1, 5}), 3, {.stride = 2, .padding = 1});
  EXPECT_TRUE(has_values(y, {-kInf, 3, 3}));
  EXPECT_TRUE(has_values(grad(sum(y), x), {1, 0, 1, 1, 0}));
  EXPECT_TRUE(has_values(
      avg_pool1d(tensor({{2.0, 4.0, 9.0}}), 2, {.padding = 1, .count_include_pad = false}),
      {2, 6.5}));
}

TEST(Resampling, LinearModesReproduceAPlane) {
  const std::vector<Tensor> at = meshgrid({linspace(-1, 1, 3), linspace(-1, 1, 5)});
  const Tensor plane = (2 * at[0] + at[1])[{kNewAxis, kNewAxis}];
  const Tensor points = uniform({1, 4, 4, 2}, kFloat32);
  EXPECT_TRUE(is_close(grid_sample(plane, points, {.align_corners = true})[0],
                       matmul(points, tensor({1.0F, 2.0F})), 0, 1e-6));
  EXPECT_TRUE(has_values(
      interpolate(plane, {.size = {2, 3}, .mode = Interpolation::kLinear, .align_corners = true}),
      {-3, -2, -1, 1, 2, 3}));
}

TEST(Interpolation, ALinearOneCopiesADimThatKeepsItsSize) {
  const Tensor line = reshape(linspace(0, 4, 5), {1, 1, 5});
  EXPECT_TRUE(has_values(interpolate(line, {.scale_factor = {1.1}, .mode = Interpolation::kLinear}),
                         {0, 1, 2, 3, 4}));
}

}  // namespace
}  // namespace twingrad
