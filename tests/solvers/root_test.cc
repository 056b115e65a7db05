#include <cmath>

#include "tests/support/support.h"

namespace twingrad {
namespace {

constexpr JacobianKind kKinds[] = {JacobianKind::kDense, JacobianKind::kSparse,
                                   JacobianKind::kMatrixFree};

// A ring of diffusion and drift, which is symmetric without the drift.
Tensor ring(const Tensor& u, const Tensor& k, double drift) {
  return (2 + k) * u - (1 + drift) * roll(u, 1, 0) - (1 - drift) * roll(u, -1, 0);
}

void expect_to_pass(const Function& f, const ValueList& inputs) {
  const CheckReport report = gradcheck(f, inputs, {.order = 3, .transforms = true});
  EXPECT_TRUE(report.ok()) << report;
}

TEST(Root, HasTheCubeRootsDerivativesWithEveryJacobian) {
  for (const JacobianKind kind : kKinds) {
    const auto cube_root = [&](const Tensor& a) {
      return root([&](const Tensor& x) { return x * x * x - a; }, ones_like(a), {kind});
    };
    EXPECT_TRUE(has_values(cube_root(tensor({8.0})), {2}, 1e-15));
    EXPECT_TRUE(has_values(cat(derivatives(cube_root, variable({8}), 3)),
                           {1.0 / 12, -1.0 / 144, 5.0 / 3456}, 1e-13));
  }
}

TEST(Root, PassesTheVerifierWithEveryJacobian) {
  for (const JacobianKind kind : kKinds) {
    const auto f = [&](const Tensor& k, const Tensor& b) {
      return root([&](const Tensor& u) { return ring(u, k, 0.3) + sinh(u) - b; }, zeros_like(b),
                  {kind});
    };
    expect_to_pass(f, {uniform({4}, kFloat64, 1, 2), uniform({4})});
  }
}

TEST(Root, FindsRootsAtAnyScaleAndFromFarAway) {
  const Tensor targets = tensor({1e-12, 1.0, 1e12});
  EXPECT_TRUE(is_close(root([&](const Tensor& x) { return square(x / targets) - 1; }, 30 * targets),
                       targets, 1e-15));
  EXPECT_TRUE(has_values(root([](const Tensor& x) { return 1e-30 * atan(x - 2); }, tensor(50.0)),
                         {2}, 1e-15));
  EXPECT_TRUE(has_values(root([](const Tensor& x) { return log(x); }, tensor(10.0F)), {1}, 1e-6));
  EXPECT_TRUE(
      has_values(root([](const Tensor& x) { return exp(x) - 1; }, tensor(1.0)), {0}, 0, 1e-15));
  EXPECT_TRUE(has_values(root(square, tensor(1.0)), {0}, 0, 1e-15));
}

TEST(Root, WithNoRootGivesItsResidual) {
  for (const double guess : {1.0, 0.3, 1e8}) {
    EXPECT_FAILS(root([](const Tensor& x) { return x * x + 1; }, tensor(guess)), kNotConverged,
                 "root", "residual is 1");
  }
  EXPECT_FAILS(root(exp, tensor(0.0)), kNotConverged, "root", "max_iterations");
  EXPECT_FAILS(root(log, tensor(-1.0)), kNotConverged, "root", "not finite");
  EXPECT_FAILS(root([](const Tensor& x) { return sum(x); }, ones({2})), kShape, "root", "result");
  EXPECT_FAILS(root([](const Tensor& x) { return x - rand({1}); }, ones({1})), kNotCompilable,
               "root", "random");
}

TEST(Root, ChecksAndDifferentiatesTheAnswerOfAUsersSolver) {
  const Tensor a = variable({9});
  const auto f = [&](const Tensor& x) { return x * x - a; };
  const auto by_hand = [&](const Tensor& /*guess*/) {
    return tensor({std::sqrt(a.item<double>())});
  };
  const Tensor x = root(f, tensor({1.0}), {.solver = by_hand});
  EXPECT_TRUE(has_values(cat({x, grad(x, a)}), {3, 1.0 / 6}, 1e-15));
  EXPECT_FAILS(root(f, tensor({1.0}), {.solver = clone}), kNotConverged, "root", "residual is 8");
}

TEST(Root, UnderVmapEachSampleTakesItsOwnSteps) {
  const Tensor a = variable({1, 1e-9, 1e9});
  const auto cube_root = [](const Tensor& one) {
    return root([&](const Tensor& x) { return pow(x, 3) - one; }, ones_like(one));
  };
  const Tensor x = vmap(cube_root, a);
  EXPECT_TRUE(has_values(x, {1, 1e-3, 1e3}, 1e-15));
  EXPECT_TRUE(is_close(grad(sum(x), a), x / a / 3, 1e-14));
}

TEST(Root, TakesComplexNumbersAndManyCapturedWeights) {
  std::vector<Tensor> weights(40);
  for (Tensor& w : weights) w = variable({0.1});
  const auto f = [&](Tensor z) {
    z = z * z;
    for (const Tensor& w : weights) z = z + w;
    return z;
  };
  const Tensor z = root(f, complex(tensor({0.5}), 1));
  EXPECT_TRUE(is_close(z, complex(tensor({0.0}), 2), 0, 1e-14));
  EXPECT_TRUE(has_values(cat(grad(imag(z), weights)), Values(40, 0.25), 1e-14));
}

TEST(Root, MakesAnImplicitStepOfAScan) {
  const Tensor k = variable({3});
  const auto backward_euler = [&](const Tensor& y) {
    return root([&](const Tensor& next) { return next + k * next - y; }, y);
  };
  const Tensor y = scan(backward_euler, tensor({64.0}), {.length = 3}).last;
  EXPECT_TRUE(has_values(cat({y, grad(y, k)}), {1, -0.75}, 1e-14));
}

TEST(LinearSolve, PassesTheVerifierByBothMethodsAndWithAPreconditioner) {
  for (const bool symmetric : {false, true}) {
    for (const bool is_preconditioned : {false, true}) {
      const auto f = [&](const Tensor& k, const Tensor& b) {
        LinearSolveOptions options{symmetric};
        if (is_preconditioned)
          options.preconditioner = [&](const Tensor& r) { return r / (2 + k); };
        return linear_solve([&](const Tensor& u) { return ring(u, k, symmetric ? 0 : 0.3); }, b,
                            options);
      };
      expect_to_pass(f, {uniform({4}, kFloat64, 1, 2), uniform({4})});
    }
  }
}

TEST(LinearSolve, ASymmetricMatrixHasTheDerivativesOfAnyMatrix) {
  const Tensor b = uniform({3});
  const Tensor half = uniform({3, 3});
  const Tensor a = half + transpose(half, 0, 1) + 5 * eye(3);
  const auto iterative = [&](const Tensor& m) {
    return sum(
        sin(linear_solve([&](const Tensor& u) { return matmul(m, u); }, b, {.symmetric = true})));
  };
  EXPECT_TRUE(is_close(hessian(iterative, a),
                       hessian([&](const Tensor& m) { return sum(sin(solve(m, b))); }, a), 0,
                       1e-14));
}

TEST(LinearSolve, SolvesLargeIndefiniteComplexAndSparseSystems) {
  const Tensor x = uniform({400});
  const Tensor z = complex(x, flip(x, 0));
  const auto recovers = [](const Function& apply, const Tensor& answer, bool symmetric,
                           double error) {
    return is_close(linear_solve(apply, apply({answer})[0], {symmetric}), answer, 0, error);
  };
  const Tensor k = tensor(1e-3);
  EXPECT_TRUE(recovers([&](const Tensor& u) { return ring(u, k, 0); }, x, true, 1e-11));
  EXPECT_TRUE(
      recovers([&](const Tensor& u) { return -1e-200 * ring(u, k + 0.02, 0.2); }, x, false, 1e-11));
  EXPECT_TRUE(
      recovers([&](const Tensor& u) { return ring(u, k + 1, 0); }, cast(x, kFloat32), true, 1e-5));
  EXPECT_TRUE(recovers([&](const Tensor& u) { return sign(x) * (2 + x) * u; }, x, true, 1e-13));
  EXPECT_TRUE(recovers([&](const Tensor& u) { return ring(u, k, 0) + Complex(1, 1) * u; }, z, false,
                       1e-13));
  const SparseTensor a = to_sparse_csr(ring(eye(400, {kFloat64}), k + 1, 0.5));
  EXPECT_TRUE(recovers([&](const Tensor& u) { return matmul(a, u); }, x, false, 1e-13));
}

TEST(LinearSolve, APreconditionerNeedsNoDerivative) {
  const Tensor k = linspace(1, 1e4, 200, {kFloat64}).requires_grad_();
  const CustomOp divide =
      custom_op("divide", {.kernel = [&](const Tensor& r) { return r / k.detach(); }});
  const Tensor x = linear_solve([&](const Tensor& u) { return k * u; }, ones_like(k),
                                {.preconditioner = divide, .max_iterations = 3});
  EXPECT_TRUE(is_close(grad(sum(x), k), -1 / square(k), 1e-13));
}

TEST(LinearSolve, ThrowsWithItsResidual) {
  const Tensor b = uniform({100}, kFloat64, 0, 1);
  for (const bool symmetric : {false, true}) {
    const auto singular = [](const Tensor& u) { return ring(u, tensor(0.0), 0); };
    EXPECT_FAILS(linear_solve(singular, b, {symmetric}), kNotConverged, "linear_solve",
                 "relative residual is");
    const auto slow = [](const Tensor& u) { return ring(u, tensor(0.1), 0); };
    EXPECT_FAILS(linear_solve(slow, b, {.symmetric = symmetric, .max_iterations = 3}),
                 kNotConverged, "linear_solve", "after 3 iterations");
  }
}

TEST(Root, JudgesEachUnknownAtItsOwnScale) {
  for (const JacobianKind kind : kKinds) {
    for (const auto& [large, dtype] : {std::pair(1e10, kFloat64), std::pair(1e5, kFloat32)}) {
      const auto roots = [&, large = large, dtype = dtype](double small) {
        const Tensor squares = tensor({2 * large * large, small}, {dtype});
        return root([&](const Tensor& x) { return x * x - squares; }, tensor({large, 0.7}, {dtype}),
                    {kind});
      };
      EXPECT_TRUE(
          has_values(roots(1e-4), {std::sqrt(2) * large, 1e-2}, dtype == kFloat64 ? 1e-14 : 1e-5));
      EXPECT_FAILS(roots(-1e-3), kNotConverged, "root", "no root");
    }
  }
  EXPECT_FAILS(root([](const Tensor& x) { return square(x - 300) + 0.01; }, tensor(310.0F)),
               kNotConverged, "root", "no root");
  EXPECT_FAILS(root([](const Tensor& x) { return abs(x - 1) + 1e-6; }, tensor(3.0)), kNotConverged,
               "root", "no root");
  EXPECT_FAILS(root([](const Tensor& x) { return x * x - 1e-80; }, tensor(1.0)), kNotConverged,
               "root", "max_iterations");
  EXPECT_FAILS(root(
                   [](const Tensor& x) {
                     return x * x - tensor({1e8, 1.0});
                   },
                   ones({2}, {kFloat64}),
                   {.solver =
                        [](const Tensor& /*guess*/) {
                          return tensor({1e4, 3.0});
                        }}),
               kNotConverged, "root", "residual is 8");
}

TEST(Root, AcceptsTheRoundingOfTheFunction) {
  EXPECT_TRUE(
      has_values(root([](const Tensor& x) { return exp(x) + 100 - 101 - 1e-15; }, tensor(1.0)), {0},
                 0, 1e-13));
  // Half of this root is 0, and the rest falls through a hundred digits.
  const Tensor source = cast(arange(400) == 100, kFloat64) - cast(arange(400) == 300, kFloat64);
  const auto screened = [&](const Tensor& u) { return ring(u, tensor(9.0), 0) + sinh(u) - source; };
  for (const JacobianKind kind : kKinds) {
    EXPECT_LT(amax(abs(screened(root(screened, zeros_like(source), {kind})))).item<double>(),
              1e-14);
  }
  const auto opaque_rule = [](CustomCall& call) {
    const NoGradGuard on_no_tape;
    return 3 * square(call.input(0)) * call.grad();
  };
  const CustomOp cube = custom_op(
      "cube", {.kernel = [](const Tensor& x) { return x * x * x; }, .backward = opaque_rule});
  EXPECT_TRUE(has_values(root([&](const Tensor& x) { return cube(x) - 5; }, tensor(1.0)),
                         {std::cbrt(5)}, 1e-15));
}

TEST(Root, RefusesAnInfiniteJacobian) {
  EXPECT_FAILS(root([](const Tensor& x) { return x + sqrt(x) - 2; }, tensor({0.0})), kNotConverged,
               "root", "Jacobian is not finite");
}

TEST(LinearSolve, SolvesSmallRowsBesideLargeOnes) {
  const Tensor penalty = 1e20 * cast(arange(10) == 0, kFloat64);
  for (const bool symmetric : {false, true}) {
    const auto pinned = [&](const Tensor& u) { return ring(u, tensor(0.0), 0) + penalty * u; };
    EXPECT_TRUE(has_values(linear_solve(pinned, 1 + penalty, {symmetric}),
                           {1, 5.5, 9, 11.5, 13, 13.5, 13, 11.5, 9, 5.5}, 1e-12));
    for (const Tensor& d : {tensor({1e5F, 1.0F, 0.01F}), tensor({1e8, 1.0, 1e-8})}) {
      EXPECT_TRUE(is_close(linear_solve([&](const Tensor& u) { return d * u; }, d, {symmetric}),
                           ones_like(d), d.dtype() == kFloat64 ? 1e-12 : 1e-4));
    }
  }
}

TEST(LinearSolve, ASlowMethodIsNotTakenForRounding) {
  const Tensor x = linspace(0, 1, 302, {kFloat64});
  const Tensor bump = slice(300 + 40 * x * (1 - x), 0, 1, 301);
  const auto poisson = [](const Tensor& u) {
    const Tensor end = zeros({1}, {u.dtype()});
    return 2 * u - cat({end, slice(u, 0, 0, 299)}) - cat({slice(u, 0, 1, 300), end});
  };
  EXPECT_TRUE(is_close(linear_solve(poisson, poisson(bump)), bump, 1e-9));
  // The condition number is 37,000.
  EXPECT_TRUE(
      is_close(linear_solve(poisson, cast(poisson(bump), kFloat32)), cast(bump, kFloat32), 1e-2));
}

TEST(Root, TakesAUsersAnswerNearARootAtZero) {
  const auto shrunk = [](const Tensor& guess) { return 1e-19 * guess; };
  EXPECT_TRUE(has_values(
      root([](const Tensor& z) { return z - sin(z) / 2; }, tensor(1.0), {.solver = shrunk}), {0}));
}

}  // namespace
}  // namespace twingrad
