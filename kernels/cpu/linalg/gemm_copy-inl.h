// Copies part of a matrix, whatever its strides, into dense rows of whole packs.
#if defined(TWINGRAD_GEMM_COPY_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_GEMM_COPY_INL_H
#undef TWINGRAD_GEMM_COPY_INL_H
#else
#define TWINGRAD_GEMM_COPY_INL_H
#endif

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"
#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

// Copies a square of 128-bit vectors, with its rows and columns exchanged.
template <class T>
struct Square {
#if HWY_TARGET == HWY_SCALAR
  static constexpr std::int64_t kSide = 1;
  static void transpose(const T* from, std::int64_t /*from_stride*/, T* to,
                        std::int64_t /*to_stride*/) {
    *to = *from;
  }
#else
  static constexpr std::int64_t kSide = 16 / sizeof(T);
  static HWY_INLINE void transpose(const T* from, std::int64_t from_stride, T* to,
                                   std::int64_t to_stride) {
    const hn::Full128<T> d;
    hn::Vec<hn::Full128<T>> rows[kSide];
    for (int i = 0; i < kSide; ++i) rows[i] = hn::LoadU(d, from + i * from_stride);
    for (int round = 1; round < kSide; round *= 2) {
      hn::Vec<hn::Full128<T>> mixed[kSide];
      for (int i = 0; i < kSide / 2; ++i) {
        mixed[2 * i] = hn::InterleaveLower(d, rows[i], rows[i + kSide / 2]);
        mixed[2 * i + 1] = hn::InterleaveUpper(d, rows[i], rows[i + kSide / 2]);
      }
      for (int i = 0; i < kSide; ++i) rows[i] = mixed[i];
    }
    for (int i = 0; i < kSide; ++i) hn::StoreU(rows[i], d, to + i * to_stride);
  }
#endif
};

template <class T>
constexpr std::int64_t whole_packs(std::int64_t columns) {
  return ceil_div(columns, Pack<T>::kLanes) * Pack<T>::kLanes;
}

// Into dense rows, which zeros pad to whole packs.
template <class T>
void copy_slab(Matrix<T> b, std::int64_t depth, std::int64_t columns, T* to) {
  using P = Pack<T>;
  const std::int64_t width = whole_packs<T>(columns);
  if (b.column_stride == 1 || columns == 1) {
    constexpr std::int64_t kRowsAhead = 16;
    for (std::int64_t i = 0; i < depth; ++i) {
      for (std::int64_t j = 0; j < width; j += P::kLanes) {
        __builtin_prefetch(b.at(std::min(i + kRowsAhead, depth - 1), j));
        P::load(b.at(i, j), columns - j).store(to + i * width + j);
      }
    }
    return;
  }
  if (width > columns) {
    for (std::int64_t i = 1; i <= depth; ++i) P().store(to + i * width - P::kLanes);
  }
  constexpr std::int64_t kSide = Square<T>::kSide;
  const std::int64_t deep = b.row_stride == 1 ? depth / kSide * kSide : 0;
  const std::int64_t wide = columns / kSide * kSide;
  for (std::int64_t j = 0; j < wide; j += kSide) {
    for (std::int64_t i = 0; i < deep; i += kSide) {
      Square<T>::transpose(b.at(i, j), b.column_stride, to + i * width + j, width);
    }
  }
  for (std::int64_t j = 0; j < columns; ++j) {
    for (std::int64_t i = j < wide ? deep : 0; i < depth; ++i) to[i * width + j] = *b.at(i, j);
  }
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
