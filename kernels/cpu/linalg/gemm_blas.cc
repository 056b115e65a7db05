// The BLAS belongs to the host as much as to us, so its settings are read and never changed.
#include <algorithm>
#include <complex>
#include <limits>
#include <optional>
#include <string_view>

#include "twingrad/core/runtime/process_state.h"
#include "twingrad/core/runtime/threads.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"
#include "twingrad/kernels/cpu/simd_target.h"

#ifdef TWINGRAD_HAVE_CBLAS
#include <cblas.h>
#endif

namespace twingrad::detail::cpu {

bool blas_keeps_to_our_threads() {
#ifdef TWINGRAD_HAVE_OPENBLAS
  return openblas_get_num_threads() == num_threads();
#else
  return num_threads() > 1;  // Another BLAS does not say how many it uses.
#endif
}

#ifdef TWINGRAD_HAVE_CBLAS
namespace {

#ifdef TWINGRAD_HAVE_OPENBLAS
// On a processor newer than itself, OpenBLAS may fall back to kernels with narrow vectors.
bool has_widest_vectors() {
  const std::string_view core = openblas_get_corename();
  const bool avx512 = core == "SkylakeX" || core == "Cooperlake" || core == "SapphireRapids";
  const std::string ours = simd_target();
  if (ours.starts_with("AVX3")) return avx512;
  return ours != "AVX2" || avx512 || core == "Haswell" || core == "Zen";
}

bool has_wide_blas() {
  return made_once([] { return has_widest_vectors(); });
}

#else
bool has_wide_blas() { return true; }
#endif

constexpr std::int64_t kLargestSize = std::numeric_limits<int>::max();

struct Layout {
  CBLAS_TRANSPOSE transpose;
  int leading;
};

template <class T>
std::optional<Layout> layout(const Matrix<T>& matrix, std::int64_t rows, std::int64_t columns) {
  const bool by_rows = matrix.column_stride == 1 && matrix.row_stride >= columns;
  const bool by_columns = matrix.row_stride == 1 && matrix.column_stride >= rows;
  const std::int64_t leading = by_rows ? matrix.row_stride : matrix.column_stride;
  if ((!by_rows && !by_columns) || std::max({leading, rows, columns}) > kLargestSize) return {};
  return Layout{by_rows ? CblasNoTrans : CblasTrans, static_cast<int>(leading)};
}

}  // namespace

template <class T>
bool blas_product(const Product<T>& p) {
  const std::optional<Layout> a = layout(p.a, p.m, p.k);
  const std::optional<Layout> b = layout(p.b, p.k, p.n);
  if (!a || !b || !has_wide_blas() || !blas_keeps_to_our_threads()) return false;
  const bool adds = p.addend.data != nullptr;
  for (std::int64_t row = 0; adds && row < p.m; ++row) {
    std::copy_n(p.addend.at(row, 0), p.n, p.c + row * p.n);
  }
  const T alpha(1);
  const T beta(adds ? 1 : 0);
  const auto run = [&](auto gemm, auto alpha_argument, auto beta_argument) {
    gemm(CblasRowMajor, a->transpose, b->transpose, static_cast<int>(p.m), static_cast<int>(p.n),
         static_cast<int>(p.k), alpha_argument, p.a.data, a->leading, p.b.data, b->leading,
         beta_argument, p.c, static_cast<int>(p.n));
  };
  if constexpr (dtype_of<T>() == kFloat32) run(cblas_sgemm, alpha, beta);
  if constexpr (dtype_of<T>() == kFloat64) run(cblas_dgemm, alpha, beta);
  if constexpr (dtype_of<T>() == kComplex64) run(cblas_cgemm, &alpha, &beta);
  if constexpr (dtype_of<T>() == kComplex128) run(cblas_zgemm, &alpha, &beta);
  return true;
}
#else
template <class T>
bool blas_product(const Product<T>& /*product*/) {
  return false;
}
#endif

template bool blas_product(const Product<float>&);
template bool blas_product(const Product<double>&);
template bool blas_product(const Product<std::complex<float>>&);
template bool blas_product(const Product<std::complex<double>>&);

}  // namespace twingrad::detail::cpu
