

#include "tests/support/support.h"

namespace twingrad {
namespace {

constexpr ScanOptions kDirections[] = {{false, false}, {true, false}, {false, true}, {true, true}};

bool takes_part(std::size_t i, std::size_t result, const ScanOptions& scan) {
  if (i == result) return !scan.exclusive;
  return scan.reverse ? i > result : i < result;
}

// A derivative of sum(w cumprod(x)). Each product is linear in each factor, so differentiating
// removes factors, and a repeated one gives 0.
double exact_derivative(const Values& x, const Values& w, const ScanOptions& scan,
                        const std::vector<std::size_t>& wrt) {
  double total = 0;
  for (std::size_t j = 0; j < x.size(); ++j) {
    double term = w[j];
    for (std::size_t i = 0; i < x.size(); ++i) {
      const auto times = std::count(wrt.begin(), wrt.end(), i);
      if (times > (takes_part(i, j, scan) ? 1 : 0)) term = 0;
      if (times == 0 && takes_part(i, j, scan)) term *= x[i];
    }
    total += term;
  }
  return total;
}

// Checks the gradient of `y`, which is the derivative for `wrt`, and then each of its own.
void expect_exact_from(const Tensor& y, const Tensor& x, const Values& w, const ScanOptions& scan,
                       const std::vector<std::size_t>& wrt) {
  const Tensor last = grad(y, x, {.retain_graph = true});
  const Tensor recorded = grad(y, x, {.create_graph = true});
  for (std::size_t i = 0; i < w.size(); ++i) {
    std::vector<std::size_t> next = wrt;
    next.push_back(i);
    const double exact = exact_derivative(x.to_vector<double>(), w, scan, next);
    ASSERT_EQ(select(last, 0, i).item<double>(), exact) << x << testing::PrintToString(next);
    ASSERT_EQ(select(recorded, 0, i).item<double>(), exact) << x << testing::PrintToString(next);
    if (next.size() < 4) expect_exact_from(select(recorded, 0, i), x, w, scan, next);
  }
}

Tensor with_zeros_at(unsigned mask) {
  Values x = {2, -4, 0.5, 8};
  for (std::size_t i = 0; i < x.size(); ++i) x[i] *= (mask >> i & 1U) != 0 ? 0 : 1;
  return variable(x);
}

TEST(Cumprod, EveryDerivativeToFourthOrderIsExactForEveryPatternOfZeros) {
  const Values w = {3, -1, 5, 7};
  for (const Backward path : {Backward::kKernel, Backward::kComposite}) {
    const BackwardGuard guard(path);
    for (unsigned mask = 0; mask < 16; ++mask) {
      const Tensor x = with_zeros_at(mask);
      for (const ScanOptions& scan : kDirections) {
        expect_exact_from(sum(cumprod(x, 0, scan) * tensor(w)), x, w, scan, {});
      }
      expect_exact_from(prod(x), x, {0, 0, 0, 1}, {}, {});
    }
  }
}

TEST(CumprodKernel, TheTwinsAgreeOnEveryLayout) {
  for (const Shape& shape : {Shape{9, 37}, Shape{3, 5, 130}, Shape{2, 3, 1, 4, 2}}) {
    for (const DType dtype : {kFloat64, kComplex128}) {
      const Tensor x = where(rand(shape) < 0.1, 0, uniform(shape, dtype, 0.5, 1)).requires_grad_();
      const Tensor g = uniform(shape, dtype);
      for (std::int64_t dim = 0; dim < x.dim(); ++dim) {
        for (const ScanOptions& scan : kDirections) {
          const auto on = [&](Backward path) {
            return grad(cumprod(x, dim, scan), x, {.grad_outputs = g, .backward = path});
          };
          EXPECT_TRUE(is_close(on(Backward::kComposite), on(Backward::kKernel), 1e-10, 1e-11));
        }
      }
    }
  }
}

TEST(Cumprod, ValuesFollowTheDirectionAndIntegersStayExact) {
  const Tensor x = tensor({2, 3, 4});
  EXPECT_TRUE(has_values(cumprod(x, 0, {.exclusive = true}), {1, 2, 6}));
  EXPECT_TRUE(has_values(cumprod(x, -1, {.reverse = true}), {24, 12, 4}));
  EXPECT_TRUE(has_values(cumsum(x, 0, {.exclusive = true, .reverse = true}), {7, 4, 0}));
  EXPECT_TRUE(has_values(cumprod(tensor(5.0), 0, {.exclusive = true}), {1}));
  EXPECT_EQ(cumprod(full({39}, 3), 0).to_vector<std::int64_t>().back(), 4052555153018976267);
  EXPECT_FAILS(cumprod(x, 2), kIndex, "cumprod", "dim 2");
}

TEST(Cumprod, TheKernelKeepsAGradientWhoseProductUnderflows) {
  const Tensor x = variable({1e-30, 1e-30}, kFloat32);
  for (const Backward path : {Backward::kKernel, Backward::kBoth}) {
    const Tensor g = grad(cumprod(x, 0), x, {.grad_outputs = tensor({0, 1}), .backward = path});
    EXPECT_TRUE(has_values(g, {1e-30, 1e-30}, 1e-6));
  }
}

TEST(Cumprod, AZeroCancelsAnOverflowBeyondIt) {
  Values values(203, 2);
  values[1] = 0;
  Values expected(203, 0);
  expected[0] = 1;
  expected[1] = kInf;
  for (const Backward path : kPaths) {
    const Tensor x = variable(values, kFloat32);
    EXPECT_TRUE(has_values(grad(sum(cumprod(x, 0)), x, {.backward = path}), expected));
    const Tensor mirrored = sum(cumprod(flip(x, 0), 0, {.reverse = true}));
    EXPECT_TRUE(has_values(grad(mirrored, x, {.backward = path}), expected));
  }
  values[2] = 0;
  expected[1] = 2;
  const Tensor x = variable(values, kFloat32);
  EXPECT_TRUE(has_values(grad(sum(cumprod(x, 0)), x), expected));
}

TEST(Cumprod, LongFloat32LinesDoNotDrift) {
  const Tensor x = ones({1'000'000}).requires_grad_();
  EXPECT_TRUE(has_values(select(grad(sum(cumprod(x, 0) * 0.1), x), 0, 0), {1e5}, 1e-6));
  const double factor = 1.000001F;
  EXPECT_TRUE(has_values(select(cumprod(x * factor, 0), 0, -1), {std::pow(factor, 1e6)}, 1e-6));
}

// The running product falls to 2^-2000 or rises to 2^2000, and the whole product is 1. So each
// derivative is the reciprocal of the elements that it is for.
TEST(Prod, HigherDerivativesAreRightWhenTheRunningProductLeavesTheRangeAndComesBack) {
  const std::function<Tensor(const Tensor&)> products[] = {
      [](const Tensor& x) { return prod(x); },
      [](const Tensor& x) { return select(cumprod(x, 0), 0, -1); },
      [](const Tensor& x) { return select(cumprod(x, 0, {.reverse = true}), 0, 0); },
      [](const Tensor& x) { return sum(scatter_mul(x, zeros({40}, {kInt64}))); }};
  for (const auto& product : products) {
    for (const double a : {0x1p-100, 0x1p100}) {
      const Tensor x = repeat_interleave(tensor({a, 1 / a}), 20).requires_grad_();
      Tensor y = product(x);
      for (const auto& [i, expected] : {std::pair(19, 1 / a), {20, 1.0}, {0, 1 / a}, {39, 1.0}}) {
        y = select(grad(y, x, {.create_graph = true}), 0, i);
        EXPECT_EQ(y.item<double>(), expected) << "for element " << i;
      }
    }
  }
}

TEST(Prod, TheGradientKeepsLinesApartWhenOneHoldsInfinity) {
  for (const Backward path : kPaths) {
    const Tensor x = variable({kInf, 2, 3, 4});
    const Tensor y = sum(prod(reshape(x, {2, 2}), 1));
    EXPECT_TRUE(has_values(grad(y, x, {.backward = path}), {2, kInf, 4, 3}));
  }
}

TEST(LinearScan, FollowsItsRecurrenceAndIgnoresTheFirstFactor) {
  const Tensor a = variable({kNan, 2, 0, 3});
  const Tensor b = variable({1, 1, 5, 1});
  const Tensor h = linear_scan(a, b, 0);
  EXPECT_TRUE(has_values(h, {1, 3, 5, 16}));
  EXPECT_TRUE(has_values(cat(grad(sum(h), {a, b})), {0, 1, 12, 5, 3, 1, 4, 1}));
  EXPECT_TRUE(
      has_values(linear_scan(tensor(2), tensor({1, 1, 1}), 0, {.reverse = true}), {7, 3, 1}));
}

}  // namespace
}  // namespace twingrad
