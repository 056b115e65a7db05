// The kernel of `matrix_exp`: the series of a / 2^s, squared s times. In a stiff or badly scaled
// matrix, the slow modes of a / 2^s would be lost beside the identity. So each diagonal element is
// kept both by itself and less 1, and the more exact of the two gives the other.
#include <algorithm>
#include <cmath>
#include <limits>

#include "twingrad/kernels/cpu/decompose/matrices.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {

namespace {

// Columns lie as the rows of the transpose do.
template <class T>
Dense<T> times(const Dense<T>& a, const Dense<T>& b) {
  const Eigen::Index n = a.rows();
  Dense<T> c(n, n);
  multiply<T>({n, n, n, {b.data(), n, 1}, {a.data(), n, 1}, c.data(), {}});
  return c;
}

// The powers bound the series more tightly than the matrix does (Al-Mohy and Higham, 2009).
template <class T>
int squarings_for(const Dense<T>& a) {
  const auto norm = [](const Dense<T>& x) {
    return x.cwiseAbs().colwise().sum().template maxCoeff<Eigen::PropagateNaN>();
  };
  const Dense<T> second = times(a, a);
  const double by_second = std::sqrt(norm(second));
  const double by_third = std::cbrt(norm(times(second, a)));
  const double size = std::isfinite(by_second + by_third) ? std::max(by_second, by_third) : norm(a);
  return size < 0.5 ? 0 : std::ilogb(size) + 2;
}

// exp(a) - I for a size of 1/2 at most, by Horner's rule in a³.
template <class T>
Dense<T> series_less_identity(const Dense<T>& a) {
  constexpr int kLastTerm = 15;
  const Dense<T> second = times(a, a);
  const Dense<T> third = times(second, a);
  const auto from_term = [&](double k) -> Dense<T> {
    return (a + (second + third / (k + 2)) / (k + 1)) / k;
  };
  Dense<T> sum = from_term(kLastTerm - 2);
  for (int k = kLastTerm - 5; k > 0; k -= 3)
    sum = from_term(k) + times(third, sum) / static_cast<double>(k * (k + 1) * (k + 2));
  return sum;
}

template <class T>
Dense<T> exponential(const Dense<T>& a) {
  const int squarings = squarings_for(a);
  Dense<T> rest = series_less_identity<T>(a * std::ldexp(1.0, -squarings));
  Eigen::VectorX<T> less_one = rest.diagonal();
  Eigen::VectorX<T> diagonal = less_one.array() + 1;
  for (int s = 0; s < squarings; ++s) {
    rest.diagonal().setZero();
    rest = times(rest, rest) + Dense<T>(diagonal.asDiagonal() * rest) +
           Dense<T>(rest * diagonal.asDiagonal());
    for (Eigen::Index i = 0; i < a.rows(); ++i) {
      less_one[i] = less_one[i] * (less_one[i] + 2.0) + rest(i, i);
      diagonal[i] = diagonal[i] * diagonal[i] + rest(i, i);
      if (magnitude(less_one[i]) < 0.5) diagonal[i] = less_one[i] + 1.0;
      if (magnitude(less_one[i]) >= 0.5) less_one[i] = diagonal[i] - 1.0;
    }
  }
  rest.diagonal() = diagonal;
  return rest;
}

}  // namespace

void add_exponential_kernel(KernelTable& table) {
  table.add_dense("matrix_exp", [](Arrays in, Arrays out, const Attrs& /*attrs*/) {
    for_each_matrix(in[0], [&]<class T>(std::int64_t i) {
      const Dense<T> a = matrix_at<T>(in[0], i);
      auto y = matrix_at<T>(out[0], i);
      if (std::isfinite(a.cwiseAbs().sum())) {
        y = exponential(a);
      } else {
        y.setConstant(std::numeric_limits<double>::quiet_NaN());
      }
    });
  });
}

}  // namespace twingrad::detail::cpu
