// The inner loops of a matrix product: tiles of a few rows of c accumulate in registers, over one
// slab of the inner dim and one panel of a few packs of columns.
#if defined(TWINGRAD_GEMM_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_GEMM_TILES_INL_H
#undef TWINGRAD_GEMM_TILES_INL_H
#else
#define TWINGRAD_GEMM_TILES_INL_H
#endif

#include "twingrad/kernels/cpu/linalg/gemm.h"
#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

// A tile's accumulators, one row of b and one element of a must fit in the registers.
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
inline constexpr int kMaxPacks = kHas32Registers ? 4 : 3;
// The cache lines that memory delivers during a tile: a few, and one more for so many inner steps.
inline constexpr std::int64_t kLinesPerTile = 6;
inline constexpr std::int64_t kStepsPerLine = 4;

constexpr int tile_rows(int packs) { return std::min(8, (kHas32Registers ? 24 : 12) / packs); }

template <class T>
struct Slab {
  Matrix<T> a;
  const T* b = nullptr;  // Each row can be read in whole packs.
  std::int64_t b_stride = 0;
  std::int64_t depth = 0;
  std::int64_t columns = 0;
  T* c = nullptr;
  std::int64_t c_stride = 0;
  Matrix<T> addend{};
};

// `Whole` says that the tile has all its rows and columns, which spares the tests.
template <bool Whole, class T, int Rows, int Packs>
HWY_INLINE void store_tile(const Slab<T>& slab, const Pack<T> (&sums)[Rows][Packs],
                           std::int64_t row, std::int64_t rows) {
  using P = Pack<T>;
  T* c = slab.c + row * slab.c_stride;
  const T* addend = slab.addend.data != nullptr ? slab.addend.at(row, 0) : nullptr;
  const std::int64_t last = Whole ? P::kLanes : slab.columns - (Packs - 1) * P::kLanes;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r, c += slab.c_stride) {
    if (!Whole && r >= rows) break;
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) {
      const std::int64_t count = p + 1 < Packs ? P::kLanes : last;
      P sum = sums[r][p];
      if (addend != nullptr)
        sum = sum + P::load(addend + r * slab.addend.row_stride + p * P::kLanes, count);
      sum.store(c + p * P::kLanes, count);
    }
  }
}

// Where c has no other columns, a row's last pack can run on into the next row, and a bias needs
// only one partial load.
template <class T, int Rows, int Packs>
HWY_INLINE void store_overlapping(const Slab<T>& slab, const Pack<T> (&sums)[Rows][Packs],
                                  std::int64_t row) {
  using P = Pack<T>;
  const bool adds = slab.addend.data != nullptr;
  P bias[Packs];
  for (int p = 0; adds && p < Packs; ++p)
    bias[p] = P::load(slab.addend.data + p * P::kLanes, slab.columns - p * P::kLanes);
  T* c = slab.c + row * slab.columns;
#pragma GCC unroll 8
  for (int r = 0; r < Rows; ++r, c += slab.columns) {
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p)
      (adds ? sums[r][p] + bias[p] : sums[r][p]).store(c + p * P::kLanes);
  }
}

// With `Halved`, the last pack is computed as half a vector.
template <class T, int Rows, int Packs, bool Halved>
HWY_INLINE void multiply_tile(const Slab<T>& slab, std::int64_t row, std::int64_t rows,
                              Lookahead& next) {
  using P = Pack<T>;
  // A short last tile repeats its last row, which is cheaper than a loop for each height.
  const T* a[Rows];
  for (int r = 0; r < Rows; ++r) a[r] = slab.a.at(row + std::min<std::int64_t>(r, rows - 1), 0);
  // Beyond a short sum, c has time to arrive.
  for (int r = 0; r < Rows && slab.depth > 64; ++r) {
    const T* const c = slab.c + (row + std::min<std::int64_t>(r, rows - 1)) * slab.c_stride;
    __builtin_prefetch(c);
    __builtin_prefetch(c + slab.columns - 1);
  }
  next.fetch(kLinesPerTile + slab.depth / kStepsPerLine);

  constexpr int kWhole = Halved ? Packs - 1 : Packs;
  const hn::Half<typename P::Tag> half;
  P sums[Rows][Packs];
  hn::Vec<decltype(half)> ends[Rows];
  for (auto& end : ends) end = hn::Zero(half);
  const T* b = slab.b;
  const std::int64_t a_step = slab.a.column_stride;
#pragma GCC unroll 4
  for (std::int64_t left = slab.depth, at = 0; left > 0; --left, at += a_step, b += slab.b_stride) {
    P b_row[Packs];
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) b_row[p] = P::load(b + p * P::kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) {
      const P a_element = hn::Set(typename P::Tag(), a[r][at]);
#pragma GCC unroll 4
      for (int p = 0; p < kWhole; ++p) sums[r][p] = mul_add(a_element, b_row[p], sums[r][p]);
      if constexpr (Halved) {
        ends[r] = hn::MulAdd(hn::LowerHalf(half, a_element.v), hn::LowerHalf(half, b_row[kWhole].v),
                             ends[r]);
      }
    }
  }
  if constexpr (Halved) {
#pragma GCC unroll 8
    for (int r = 0; r < Rows; ++r) sums[r][kWhole] = ZeroExtendVector(typename P::Tag(), ends[r]);
  }
  if (rows >= Rows && slab.columns == Packs * P::kLanes)
    return store_tile<true>(slab, sums, row, rows);
  if (slab.c_stride == slab.columns &&
      (slab.addend.data == nullptr || slab.addend.row_stride == 0) &&
      (rows - Rows) * slab.columns >= P::kLanes) {
    return store_overlapping(slab, sums, row);
  }
  store_tile<false>(slab, sums, row, rows);
}

template <class T, int Packs = kMaxPacks, bool Halved = false>
HWY_NOINLINE void multiply_slab(const Slab<T> slab, std::int64_t rows, Lookahead& next) {
  if constexpr (Packs > 1) {
    if (slab.columns <= (Packs - 1) * Pack<T>::kLanes) {
      return multiply_slab<T, Packs - 1>(slab, rows, next);
    }
  }
  // Some processors take two cycles for an AVX-512 vector, which matters in a narrow product.
  if constexpr (HWY_TARGET <= HWY_AVX3 && Packs <= 2 && !Halved) {
    if (2 * slab.columns <= (2 * Packs - 1) * Pack<T>::kLanes)
      return multiply_slab<T, Packs, true>(slab, rows, next);
  }
  constexpr int kRows = tile_rows(Packs);
  // Where they waste less, tiles of four rows take the rest.
  const std::int64_t rest = rows % kRows;
  const std::int64_t in_fours = kRows != 6 || rest == 0 || rest == 5 ? 0
                                : rest > 2                           ? rest
                                                                     : std::min(rows, rest + kRows);
  std::int64_t row = 0;
  for (; row < rows - in_fours; row += kRows)
    multiply_tile<T, kRows, Packs, Halved>(slab, row, rows - row, next);
  if constexpr (kRows == 6) {
    for (; row < rows; row += 4) multiply_tile<T, 4, Packs, Halved>(slab, row, rows - row, next);
  }
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
