#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <twingrad/twingrad.h>

#include <complex>
#include <functional>
#include <limits>
#include <string>
#include <vector>

namespace twingrad {

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
inline constexpr Backward kPaths[] = {Backward::kKernel, Backward::kComposite, Backward::kBoth};

#ifdef TWINGRAD_HAVE_ZIP
inline constexpr bool kHasZip = true;
#else
inline constexpr bool kHasZip = false;
#endif

using Values = std::vector<double>;
using Complex = std::complex<double>;

/// A leaf that requires gradients.
Tensor variable(const Values& values, DType dtype = kFloat64);
/// Seeded, and uniform in [low, high).
Tensor uniform(const Shape& shape, DType dtype = kFloat64, double low = -1, double high = 1);

/// Each element is within `rtol` times the expected size, plus `atol`. NaN matches NaN.
testing::AssertionResult has_values(const Tensor& x, const Values& expected, double rtol = 0,
                                    double atol = 0);
/// The same for a tensor of the same shape, which may be complex.
testing::AssertionResult is_close(const Tensor& x, const Tensor& expected, double rtol = 0,
                                  double atol = 0);

/// `action` throws an `Error` with this code, whose message starts with "`call`: " and holds
/// `cause`.
testing::AssertionResult fails(const std::function<void()>& action, ErrorCode code,
                               const std::string& call, const std::string& cause = "");

/// The first `order` derivatives of an elementwise function, by nested backward passes.
std::vector<Tensor> derivatives(const std::function<Tensor(const Tensor&)>& f, const Tensor& x,
                                int order);

}  // namespace twingrad

#define EXPECT_FAILS(statement, ...) EXPECT_TRUE(fails([&] { statement; }, ErrorCode::__VA_ARGS__))
