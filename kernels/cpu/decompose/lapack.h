// The routines that we take from LAPACK, for double and for complex numbers. Matrices lie by
// columns, and each character has its length among the last arguments. Call these only under
// `if constexpr (kHasLapack)`.
#pragma once

#include <complex>
#include <cstddef>
#include <type_traits>

namespace twingrad::detail::cpu {

#ifdef TWINGRAD_HAVE_LAPACK
inline constexpr bool kHasLapack = true;
#else
inline constexpr bool kHasLapack = false;
#endif

namespace lapack {

using Size = const int*;
using Flag = const char*;
using Z = std::complex<double>;
using std::size_t;

template <class T>
using Getrf = void(Size rows, Size columns, T* a, Size leading, int* swaps, int* info);
template <class T>
using Getrs = void(Flag transpose, Size size, Size count, const T* lu, Size leading,
                   const int* swaps, T* b, Size b_leading, int* info, size_t);
template <class T>
using Potrf = void(Flag triangle, Size size, T* a, Size leading, int* info, size_t);
template <class T>
using Trsm = void(Flag side, Flag triangle, Flag transpose, Flag unit, Size rows, Size columns,
                  const T* alpha, const T* a, Size leading, T* b, Size b_leading, size_t, size_t,
                  size_t, size_t);
template <class T>
using Geqrf = void(Size rows, Size columns, T* a, Size leading, T* factors, T* work, Size room,
                   int* info);
template <class T>
using Orgqr = void(Size rows, Size columns, Size count, T* a, Size leading, const T* factors,
                   T* work, Size room, int* info);

extern "C" {
Getrf<double> dgetrf_;
Getrf<Z> zgetrf_;
Getrs<double> dgetrs_;
Getrs<Z> zgetrs_;
Potrf<double> dpotrf_;
Potrf<Z> zpotrf_;
Trsm<double> dtrsm_;
Trsm<Z> ztrsm_;
Geqrf<double> dgeqrf_;
Geqrf<Z> zgeqrf_;
Orgqr<double> dorgqr_;
Orgqr<Z> zungqr_;
void dsyevd_(Flag vectors, Flag triangle, Size size, double* a, Size leading, double* values,
             double* work, Size room, int* integers, Size integer_room, int* info, size_t, size_t);
void zheevd_(Flag vectors, Flag triangle, Size size, Z* a, Size leading, double* values, Z* work,
             Size room, double* reals, Size real_room, int* integers, Size integer_room, int* info,
             size_t, size_t);
void dgesdd_(Flag vectors, Size rows, Size columns, double* a, Size leading, double* values,
             double* u, Size u_leading, double* vh, Size vh_leading, double* work, Size room,
             int* integers, int* info, size_t);
void zgesdd_(Flag vectors, Size rows, Size columns, Z* a, Size leading, double* values, Z* u,
             Size u_leading, Z* vh, Size vh_leading, Z* work, Size room, double* reals,
             int* integers, int* info, size_t);
}

/// The routine for T.
template <class T, class ForReal, class ForComplex>
constexpr auto* either(ForReal* for_real, ForComplex* for_complex) {
  if constexpr (std::is_same_v<T, double>) {
    return for_real;
  } else {
    return for_complex;
  }
}

}  // namespace lapack
}  // namespace twingrad::detail::cpu
