// The kernels of `cholesky` and `solve_triangular`. A matrix that lies by rows is, to LAPACK and
// Eigen, its own transpose.
#include "twingrad/kernels/cpu/decompose/triangular.h"

#include <Eigen/Cholesky>
#include <algorithm>
#include <limits>

#include "twingrad/kernels/cpu/decompose/lapack.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"

namespace twingrad::detail::cpu {

template <class T>
void Triangle<T>::divide(Eigen::Map<Dense<T>> b) const {
  if constexpr (kHasLapack) {
    if (suits_lapack(b.cols()) && b.rows() <= std::numeric_limits<int>::max()) {
      const auto count = static_cast<int>(b.rows());
      const auto size = static_cast<int>(b.cols());
      const T one = 1;
      return lapack::either<T>(lapack::dtrsm_, lapack::ztrsm_)(
          "R", is_upper ? "U" : "L", is_transposed ? "T" : "N", is_unit ? "U" : "N", &count, &size,
          &one, data, &size, b.data(), &count, 1, 1, 1, 1);
    }
  }
  Dense<T> a = Eigen::Map<const Dense<T>>(data, b.cols(), b.cols());
  if (is_transposed) a.transposeInPlace();
  if (is_unit) a.diagonal().setOnes();
  if (is_upper != is_transposed) {
    a.template triangularView<Eigen::Upper>().template solveInPlace<Eigen::OnTheRight>(b);
  } else {
    a.template triangularView<Eigen::Lower>().template solveInPlace<Eigen::OnTheRight>(b);
  }
}

template struct Triangle<double>;
template struct Triangle<Complex>;

namespace {

// Leaves U in the upper triangle of A = Uᴴ U, if there is such a U.
template <class T>
bool factorize_upper(Eigen::Map<Dense<T>> a) {
  if constexpr (kHasLapack) {
    if (suits_lapack(a.rows())) {
      const auto size = static_cast<int>(a.rows());
      int info = 0;
      lapack::either<T>(lapack::dpotrf_, lapack::zpotrf_)("U", &size, a.data(), &size, &info, 1);
      return info == 0;
    }
  }
  return Eigen::LLT<Eigen::Ref<Dense<T>>, Eigen::Upper>(a).info() == Eigen::Success;
}

void cholesky_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  if (in[0].numel() == 0) return;
  take_hermitian_part(in[0], out[0], Yardstick::kTheirDiagonals);
  for_each_matrix(out[0], [&]<class T>(std::int64_t i) {
    auto a = matrix_at<T>(out[0], i);
    if (a.hasNaN()) {
      a.setConstant(std::numeric_limits<double>::quiet_NaN());
    } else if (!factorize_upper<T>({a.data(), a.rows(), a.rows()})) {
      fail(ErrorCode::kSingular, matrix_name(i, in[0].shape()), " is not positive definite");
    }
    a.template triangularView<Eigen::StrictlyUpper>().setZero();
  });
}

// (a, b), where `reverse` means the upper triangle, and `exclusive` a diagonal of ones.
void solve_triangular_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (out[0].numel() == 0) return;
  const bool by_columns = flipped(in[0]).is_contiguous();
  const Array a = by_columns ? flipped(in[0]) : dense(in[0]);
  copy(in[1], out[0]);
  for_each_matrix(a, [&]<class T>(std::int64_t i) {
    const auto matrix = matrix_at<T>(a, i);
    for (Eigen::Index k = 0; k < matrix.rows() && !attrs.exclusive; ++k) {
      if (matrix(k, k) != T(0)) continue;
      fail(ErrorCode::kSingular, matrix_name(i, a.shape()), " is singular: element ", k,
           " of its diagonal is zero");
    }
    auto x = matrix_at<T>(out[0], i);
    Triangle<T>{matrix.data(), attrs.reverse == by_columns, by_columns, attrs.exclusive}.divide(
        {x.data(), x.cols(), x.rows()});
  });
}

}  // namespace

void add_triangular_kernels(KernelTable& table) {
  table.add_dense("cholesky", cholesky_kernel);
  table.add("solve_triangular", solve_triangular_kernel);
}

}  // namespace twingrad::detail::cpu
