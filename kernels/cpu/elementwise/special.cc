// The special functions, from Eigen, one element at a time and in float64.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

// Hurwitz's, for a whole s of 2 or more. Eigen would add the terms below 0 one by one.
double zeta(double s, double x) {
  const auto from = [s](double start) {
    return std::isinf(start) ? 0 : Eigen::numext::zeta(s, start);
  };
  if (!(x <= 0)) return from(x);
  const double fraction = x - std::floor(x);
  if (fraction == 0 || fraction == 1) return std::pow(fraction == 0 ? 0 : x, -s);
  const double below = from(std::ceil(x) - x) - from(1 - x);
  return from(fraction) + (std::fmod(s, 2) == 0 ? below : -below);
}

// Derivative n + 1 of log |Γ|.
double polygamma_of(std::int64_t n, double x) {
  if (n < 0) return Eigen::numext::lgamma(x);
  if (n == 0) return x == 0 ? -1 / x : Eigen::numext::digamma(x);
  const auto s = static_cast<double>(n + 1);
  return (n % 2 == 0 ? -1 : 1) * std::tgamma(s) * zeta(s, x);
}

// The normal quantile loses the digits of a small x, which a step of Newton's restores.
double erfinv_of(double x) {
  const double size = std::abs(x);
  if (!(size < 1))
    return size == 1 ? x * std::numeric_limits<double>::infinity()
                     : std::numeric_limits<double>::quiet_NaN();
  const double y = -Eigen::numext::ndtri((1 - size) / 2) / std::numbers::sqrt2;
  const double excess = size < 0.5 ? std::erf(y) - size : 1 - size - std::erfc(y);
  return std::copysign(y - excess * std::exp(y * y) / (2 * std::numbers::inv_sqrtpi), x);
}

template <class F>
void map_special(const Array& x, const Array& y, const F& f) {
  constexpr std::int64_t kWork = 200;
  parallel_for(x.numel(), kWork, [&](std::int64_t begin, std::int64_t end) {
    std::transform(x.data<double>() + begin, x.data<double>() + end, y.data<double>() + begin, f);
  });
}

}  // namespace

void add_special_kernels(KernelTable& table) {
  table.add_dense("polygamma", [](Arrays in, Arrays out, const Attrs& attrs) {
    map_special(in[0], out[0], [&](double x) { return polygamma_of(attrs.size, x); });
  });
  table.add_dense("erfinv", [](Arrays in, Arrays out, const Attrs& /*attrs*/) {
    map_special(in[0], out[0], erfinv_of);
  });
}

}  // namespace twingrad::detail::cpu
