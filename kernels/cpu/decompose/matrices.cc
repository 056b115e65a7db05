#include "twingrad/kernels/cpu/decompose/matrices.h"

#include "twingrad/core/shape_rules.h"
#include "twingrad/core/views.h"
#include "twingrad/kernels/cpu/decompose/lapack.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

namespace twingrad::detail::cpu {

std::int64_t matrix_count(const Array& matrices) {
  return extent(matrices.shape(), 0, matrices.rank() - 2);
}

std::string matrix_name(std::int64_t i, Shape matrices) {
  matrices.resize(matrices.size() - 2);
  return matrices.empty() ? "the matrix" : text("matrix ", unravel(i, matrices));
}

Array flipped(const Array& matrices) {
  Dims order = first_dims(matrices.rank());
  std::swap(order[matrices.rank() - 2], order.back());
  return permuted(matrices, order);
}

bool suits_lapack(std::int64_t size) {
  constexpr std::int64_t kSmallest = 32;
  return kHasLapack && size >= kSmallest && blas_keeps_to_our_threads();
}

void take_hermitian_part(const Array& matrices, const Array& to, Yardstick yardstick) {
  constexpr double kLargestGap = 0.02;
  copy(flipped(matrices), to);
  for_each_matrix(matrices, [&]<class T>(std::int64_t i) {
    const auto a = matrix_at<T>(matrices, i);
    auto mirrored = matrix_at<T>(to, i);
    Eigen::ArrayXd roots = a.diagonal().cwiseAbs().cwiseSqrt();
    if (yardstick == Yardstick::kLargestElement) roots = std::sqrt(a.cwiseAbs().maxCoeff());
    for (Eigen::Index row = 0; row < a.rows(); ++row) {
      for (Eigen::Index column = 0; column < a.cols(); ++column) {
        const T gap = Eigen::numext::conj(mirrored(row, column)) - a(row, column);
        if (magnitude(gap) > kLargestGap * roots[row] * roots[column]) {
          fail(ErrorCode::kInvalidArgument, matrix_name(i, matrices.shape()), " is not ",
               kIsComplex<T> ? "Hermitian" : "symmetric", " at [", row, ", ", column,
               "]; both triangles are read");
        }
        mirrored(row, column) = a(row, column) + gap / 2.0;
      }
    }
  });
}

}  // namespace twingrad::detail::cpu
