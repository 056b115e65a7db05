// What the decompositions share: Eigen's views of a batch of matrices in float64 or complex128.
#pragma once

#include <Eigen/Core>
#include <cstdint>
#include <string>

#include "twingrad/core/array.h"
#include "twingrad/core/dtype_traits.h"
#include "twingrad/core/runtime/parallel.h"

namespace twingrad::detail::cpu {

using Complex = std::complex<double>;
inline constexpr DTypeSet kWidest{kFloat64, kComplex128};

template <class T>
using Dense = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic>;
template <class T>
using RowMajorView = Eigen::Map<Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>>;

/// For an array whose last two dims are a matrix.
std::int64_t matrix_count(const Array& matrices);
/// "the matrix", or "matrix [0, 2]" in a batch.
std::string matrix_name(std::int64_t i, Shape matrices);

/// Matrix i of a contiguous array.
template <class T>
RowMajorView<T> matrix_at(const Array& matrices, std::int64_t i) {
  const std::int64_t rows = matrices.shape()[matrices.rank() - 2];
  const std::int64_t columns = matrices.shape().back();
  return {matrices.data<T>() + i * rows * columns, rows, columns};
}

/// A view with the last two dims exchanged.
Array flipped(const Array& matrices);

/// Whether LAPACK should take a matrix of this size. It then brings its own threads.
bool suits_lapack(std::int64_t size);

/// Calls `f.operator()<T>(i)` for each matrix of a batch, on several threads if they are small.
template <class F>
void for_each_matrix(const Array& matrices, const F& f) {
  const std::int64_t rows = matrices.shape()[matrices.rank() - 2];
  const std::int64_t size = std::min(rows, matrices.shape().back());
  visit_dtype<kWidest>(matrices.dtype(), [&]<class T>() {
    const auto run = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) f.template operator()<T>(i);
    };
    if (suits_lapack(size)) return run(0, matrix_count(matrices));
    parallel_for(matrix_count(matrices), 1000 + 10 * rows * size * size, run);
  });
}

/// What the difference between two mirrored elements is measured against.
enum class Yardstick { kTheirDiagonals, kLargestElement };

/// Sets `to` to (A + Aᴴ) / 2. Rounding and finite differences leave a matrix nearly Hermitian, but
/// one stored triangle does not, and is refused.
void take_hermitian_part(const Array& matrices, const Array& to, Yardstick yardstick);

/// Within a factor of √2 of the absolute value, and finite if `x` is.
inline double magnitude(double x) { return std::abs(x); }
inline double magnitude(Complex x) { return std::max(std::abs(x.real()), std::abs(x.imag())); }

/// x 2^exponent.
inline double shifted(double x, int exponent) { return std::ldexp(x, exponent); }
inline Complex shifted(Complex x, int exponent) {
  return {std::ldexp(x.real(), exponent), std::ldexp(x.imag(), exponent)};
}

}  // namespace twingrad::detail::cpu
