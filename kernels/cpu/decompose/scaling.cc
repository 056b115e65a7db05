#include "twingrad/kernels/cpu/decompose/scaling.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>
#include <utility>

#include "twingrad/kernels/cpu/decompose/lu.h"

namespace twingrad::detail::cpu {
namespace {

using Eigen::Index;

// Calls f(row, column, value) for what is not zero.
template <class M, class F>
void for_each_entry(M& a, const F& f) {
  for (Index j = 0; j < a.cols(); ++j) {
    if constexpr (kIsDense<std::remove_const_t<M>>) {
      for (Index i = 0; i < a.rows(); ++i) {
        if (a(i, j) != 0.0) f(i, j, a(i, j));
      }
    } else {
      for (typename M::InnerIterator entry(a, j); entry; ++entry) {
        if (entry.value() != 0.0) f(entry.row(), j, entry.valueRef());
      }
    }
  }
}

// The same with the value's magnitude.
template <class M, class F>
void for_each_size(const M& a, const F& f) {
  for_each_entry(a, [&](Index i, Index j, const auto& x) { f(i, j, magnitude(x)); });
}

// Whether the largest elements of all rows and columns are alike, and far from the range's ends.
template <class M>
bool is_balanced(const M& a) {
  Eigen::ArrayXd largest = Eigen::ArrayXd::Zero(2 * a.rows());
  for_each_size(a, [&](Index i, Index j, double x) {
    for (const Index line : {i, a.rows() + j}) largest[line] = std::max(largest[line], std::abs(x));
  });
  const double top = largest.maxCoeff();
  return top < 0x1p100 && top > 0x1p-100 && top < 0x1p8 * largest.minCoeff();
}

template <class M>
void level(const M& a, Scaling& scaling, bool rows) {
  constexpr int kNothing = std::numeric_limits<int>::min();
  Eigen::ArrayXi top = Eigen::ArrayXi::Constant(a.rows(), kNothing);
  for_each_size(a, [&](Index i, Index j, double x) {
    int& line = top[rows ? i : j];
    line = std::max(line, std::ilogb(x) + scaling.at(i, j));
  });
  (rows ? scaling.rows : scaling.columns) -= (top == kNothing).select(0, top);
}

// Conjugate gradients on the normal equations, whose unknowns are the rows' exponents and then the
// columns'. A line's count of entries preconditions it.
template <class M>
Scaling fit_logarithms(const M& a) {
  const Index n = a.rows();
  const auto line_sums = [&](const auto& term) {
    Eigen::ArrayXd sums = Eigen::ArrayXd::Zero(2 * n);
    for_each_size(a, [&](Index i, Index j, double x) {
      const double value = term(i, n + j, x);
      sums[i] += value;
      sums[n + j] += value;
    });
    return sums;
  };
  const Eigen::ArrayXd counts = line_sums([](Index, Index, double) { return 1.0; }).max(1);
  Eigen::ArrayXd residual = line_sums([](Index, Index, double x) { return -std::logb(x); });
  Eigen::ArrayXd exponents = Eigen::ArrayXd::Zero(2 * n);
  Eigen::ArrayXd direction = residual / counts;
  double size = (residual * direction).sum();
  constexpr int kMostSteps = 1000;
  for (int step = 0; step < kMostSteps && size > 1e-6; ++step) {
    const Eigen::ArrayXd change =
        line_sums([&](Index i, Index j, double) { return direction[i] + direction[j]; });
    const double length = size / (direction * change).sum();
    exponents += length * direction;
    residual -= length * change;
    const double previous = std::exchange(size, (residual.square() / counts).sum());
    direction = residual / counts + size / previous * direction;
  }
  const Eigen::ArrayXi whole = exponents.round().max(-1e6).min(1e6).cast<int>();
  return {whole.head(n), whole.tail(n)};
}

}  // namespace

template <class M>
Scaling scaling_of(const M& a, Balance balance) {
  if (balance != Balance::kLogarithms && is_balanced(a)) return {};
  Scaling scaling = balance == Balance::kLogarithms
                        ? fit_logarithms(a)
                        : Scaling{Eigen::ArrayXi::Zero(a.rows()), Eigen::ArrayXi::Zero(a.rows())};
  level(a, scaling, balance != Balance::kColumnsFirst);
  level(a, scaling, balance == Balance::kColumnsFirst);
  return scaling;
}

template <class M>
M scaled(M a, const Scaling& scaling) {
  if (!scaling.is_none())
    for_each_entry(a, [&](Index i, Index j, auto& x) { x = shifted(x, scaling.at(i, j)); });
  return a;
}

template Scaling scaling_of(const Dense<double>&, Balance);
template Scaling scaling_of(const Dense<Complex>&, Balance);
template Scaling scaling_of(const Sparse<double>&, Balance);
template Scaling scaling_of(const Sparse<Complex>&, Balance);
template Dense<double> scaled(Dense<double>, const Scaling&);
template Dense<Complex> scaled(Dense<Complex>, const Scaling&);
template Sparse<double> scaled(Sparse<double>, const Scaling&);
template Sparse<Complex> scaled(Sparse<Complex>, const Scaling&);

}  // namespace twingrad::detail::cpu
