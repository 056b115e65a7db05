// The ways to multiply two matrices. `multiply` chooses among them.
#pragma once

#include <cstdint>

#include "twingrad/core/array.h"
#include "twingrad/kernels/cpu/simd/lookahead.h"

namespace twingrad::detail::cpu {

/// Strides are in elements.
template <class T>
struct Matrix {
  const T* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;

  const T* at(std::int64_t row, std::int64_t column) const {
    return data + row * row_stride + column * column_stride;
  }
  /// The part from that element on.
  Matrix from(std::int64_t row, std::int64_t column) const {
    return {at(row, column), row_stride, column_stride};
  }
  Matrix transposed() const { return {data, column_stride, row_stride}; }
};

/// c = a b + addend, for a of [m, k], b of [k, n] and a contiguous c. No size is 0.
template <class T>
struct Product {
  std::int64_t m = 0;
  std::int64_t n = 0;
  std::int64_t k = 0;
  Matrix<T> a;
  Matrix<T> b;
  T* c = nullptr;
  /// Optional, with adjacent columns. A row stride of 0 makes it a bias.
  Matrix<T> addend;
};

/// For floating and complex numbers, by the best of the methods below.
template <class T>
void multiply(const Product<T>& product);

/// Where the `index`-th matrix of a result of this shape finds its operand in `array`.
std::int64_t batch_offset(const Array& array, const Shape& result, std::int64_t index);

/// That operand.
template <class T>
Matrix<T> operand_at(const Array& array, const Shape& result, std::int64_t index) {
  return {array.data<T>() + batch_offset(array, result, index), array.strides()[array.rank() - 2],
          array.strides().back()};
}

/// Register tiles in SIMD, on any strides. The addend may be c. The bits do not depend on the
/// threads.
void tiled_product(const Product<float>& product);
void tiled_product(const Product<double>& product);

/// The same in two steps and on one thread, for a small b that many products share.
template <class T>
struct PackedProducts {
  std::int64_t lanes = 1;
  /// Copies b into dense rows, each padded to a multiple of `lanes`.
  void (*pack)(Matrix<T> b, std::int64_t k, std::int64_t n, T* to) = nullptr;
  /// Reads the adjacent columns of b up to such a multiple, whatever lies there. The addend may be
  /// c.
  void (*multiply)(const Product<T>& product, Lookahead& next) = nullptr;
};

void simd_packed_products(PackedProducts<float>& products);
void simd_packed_products(PackedProducts<double>& products);

bool blas_keeps_to_our_threads();

/// Returns false, having done nothing, if there is no BLAS, if it might use more threads than the
/// caller allows or narrower vectors than we do, or if it cannot take these strides or sizes.
template <class T>
bool blas_product(const Product<T>& product);

/// For integers, without an addend.
template <class T>
void eigen_product(const Product<T>& product);

}  // namespace twingrad::detail::cpu
