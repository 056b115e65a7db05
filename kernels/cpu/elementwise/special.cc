// The special functions, mostly from Eigen, one element at a time and in float64.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {
namespace {

// n! Σ (x + k)^-(n + 1) over k from 0, for a positive x, by the formula of Euler and Maclaurin. It
// is summed in units of its first term, since Eigen's zeta function underflows long before it does.
double sum_of_powers(double n, double x) {
  // The Bernoulli numbers B(2j) / (2j)!.
  constexpr double kCorrections[] = {1.0 / 12,          -1.0 / 720,
                                     1.0 / 30240,       -1.0 / 1209600,
                                     1.0 / 47900160,    -691 / 1307674368000.0,
                                     1 / 74724249600.0, -3617 / 10670622842880000.0};
  if (std::isinf(x)) return 0;
  double sum = 0;
  double z = x;
  for (int k = 1; z < 2 * n + 12; z = x + k++) sum += std::pow(x / z, n + 1);
  double tail = z / n + 0.5;
  double factor = (n + 1) / z;
  double order = n + 2;
  for (const double correction : kCorrections) {
    tail += correction * factor;
    factor *= order / z * ((order + 1) / z);
    order += 2;
  }
  const double root = std::pow(x, -(n + 1) / 4);
  return std::tgamma(n + 1) * root * (sum + std::pow(x / z, n + 1) * tail) * root * root * root;
}

// The same for any x. Below 0, the terms mirror those above.
double sum_of_any_powers(double n, double x) {
  if (!(x <= 0)) return sum_of_powers(n, x);
  const double fraction = x - std::floor(x);
  if (fraction == 0 || fraction == 1)
    return std::tgamma(n + 1) * std::pow(fraction == 0 ? 0 : x, -n - 1);
  const double sign = std::fmod(n, 2) == 0 ? -1 : 1;
  return sum_of_powers(n, fraction) + sign * sum_of_powers(n, std::ceil(x) - x) -
         sign * sum_of_powers(n, 1 - x);
}

// Derivative n + 1 of log |Γ|.
double polygamma_of(std::int64_t n, double x) {
  if (n < 0) return Eigen::numext::lgamma(x);
  if (n == 0) return x == 0 ? -1 / x : Eigen::numext::digamma(x);
  return (n % 2 == 0 ? -1 : 1) * sum_of_any_powers(static_cast<double>(n), x);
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
