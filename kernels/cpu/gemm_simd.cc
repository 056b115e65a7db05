// The product is cut into panels of a few packs of columns, and slabs of the inner dim. Each slab
// of b is copied into a dense buffer, and tiles of a few rows of c then accumulate in registers
// while a is read in place. Small and skinny products so pay almost nothing for set-up.
#include "twingrad/core/parallel.h"
#include "twingrad/core/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/gemm_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

// A tile's accumulators, one row of b and one element of a must fit in the registers.
inline constexpr bool kHas32Registers = HWY_TARGET <= HWY_AVX3 || HWY_ARCH_ARM_A64;
inline constexpr int kMaxPacks = kHas32Registers ? 4 : 3;
inline constexpr std::int64_t kSlabDepth = 256;
inline constexpr std::int64_t kRowsPerTask = 480;  // A multiple of every tile's rows.

constexpr int tile_rows(int packs) { return std::min(8, (kHas32Registers ? 24 : 12) / packs); }

template <class T>
struct Slab {
  Matrix<T> a;
  const T* b;  // Each row can be read in whole packs.
  std::int64_t b_stride;
  std::int64_t depth;
  std::int64_t columns;
  T* c;
  std::int64_t c_stride;
  Matrix<T> addend;
};

template <class T, int Packs>
HWY_INLINE void multiply_tile(const Slab<T>& slab, std::int64_t row, std::int64_t rows) {
  using P = Pack<T>;
  constexpr int kRows = tile_rows(Packs);
  // A short last tile repeats its last row, which is cheaper than a loop for each height.
  const T* a[kRows];
  for (int r = 0; r < kRows; ++r) a[r] = slab.a.at(row + std::min<std::int64_t>(r, rows - 1), 0);

  P sums[kRows][Packs];
  const T* b = slab.b;
  const std::int64_t a_step = slab.a.column_stride;
  for (std::int64_t left = slab.depth, at = 0; left > 0; --left, at += a_step, b += slab.b_stride) {
    P b_row[Packs];
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) b_row[p] = P::load(b + p * P::kLanes);
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
      const P a_element = hn::Set(typename P::Tag(), a[r][at]);
#pragma GCC unroll 4
      for (int p = 0; p < Packs; ++p) sums[r][p] = mul_add(a_element, b_row[p], sums[r][p]);
    }
  }

#pragma GCC unroll 8
  for (int r = 0; r < kRows; ++r) {
    if (r >= rows) break;
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p) {
      const std::int64_t column = p * P::kLanes;
      const std::int64_t count = p + 1 < Packs ? P::kLanes : slab.columns - column;
      P sum = sums[r][p];
      if (slab.addend.data != nullptr) sum = sum + P::load(slab.addend.at(row + r, column), count);
      sum.store(slab.c + (row + r) * slab.c_stride + column, count);
    }
  }
}

template <class T, int Packs = kMaxPacks>
HWY_NOINLINE void multiply_slab(const Slab<T> slab, std::int64_t rows) {
  if constexpr (Packs > 1) {
    if (slab.columns <= (Packs - 1) * Pack<T>::kLanes) {
      return multiply_slab<T, Packs - 1>(slab, rows);
    }
  }
  for (std::int64_t row = 0; row < rows; row += tile_rows(Packs)) {
    multiply_tile<T, Packs>(slab, row, rows - row);
  }
}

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

// Cuts n columns into panels. One of a single pack would wait for its loads, so the last two share.
template <class T>
struct Panels {
  static constexpr std::int64_t kWidest = kMaxPacks * Pack<T>::kLanes;

  std::int64_t count() const { return ceil_div(n, kWidest); }
  std::int64_t start(std::int64_t panel) const {
    const std::int64_t left = n - panel * kWidest;
    return left <= 0
               ? n
               : panel * kWidest - (panel > 0 && left <= Pack<T>::kLanes ? Pack<T>::kLanes : 0);
  }
  std::int64_t width(std::int64_t panel) const { return start(panel + 1) - start(panel); }

  std::int64_t n;
};

// A task is one panel of columns, for a band of rows.
template <class T>
class Tasks {
 public:
  explicit Tasks(const Product<T>& product) : p_(product), panels_{p_.n} {}

  void run() const {
    const std::int64_t work =
        std::min(p_.m, kRowsPerTask) * p_.k * ceil_div(panels_.width(0), Pack<T>::kLanes);
    parallel_for(ceil_div(p_.m, kRowsPerTask) * panels_.count(), work, *this);
  }

  HWY_NOINLINE void operator()(std::int64_t begin, std::int64_t end) const {
    const std::int64_t depth = ceil_div(p_.k, ceil_div(p_.k, kSlabDepth));
    const Scratch<T> buffer(depth * whole_packs<T>(panels_.width(0)));
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t row = task / panels_.count() * kRowsPerTask;
      const std::int64_t column = panels_.start(task % panels_.count());
      const std::int64_t width = panels_.width(task % panels_.count());
      Slab<T> slab{p_.a, buffer.data(), whole_packs<T>(width), 0, width, p_.c + row * p_.n + column,
                   p_.n, p_.addend};
      if (slab.addend.data != nullptr) slab.addend.data = p_.addend.at(row, column);
      for (std::int64_t inner = 0; inner < p_.k; inner += depth) {
        slab.a.data = p_.a.at(row, inner);
        slab.depth = std::min(depth, p_.k - inner);
        copy_slab<T>({p_.b.at(inner, column), p_.b.row_stride, p_.b.column_stride}, slab.depth,
                     width, buffer.data());
        multiply_slab(slab, std::min(kRowsPerTask, p_.m - row));
        slab.addend = {slab.c, p_.n, 1};
      }
    }
  }

 private:
  const Product<T>& p_;
  Panels<T> panels_;
};

template <class T>
void multiply_in_place(const Product<T>& p) {
  const Panels<T> panels{p.n};
  for (std::int64_t panel = 0; panel < panels.count(); ++panel) {
    const std::int64_t column = panels.start(panel);
    Slab<T> slab{p.a, p.b.data + column, p.b.row_stride, p.k, panels.width(panel), p.c + column,
                 p.n, p.addend};
    if (slab.addend.data != nullptr) slab.addend.data += column;
    multiply_slab(slab, p.m);
  }
}

PackedProducts<float> float_panels() {
  return {Pack<float>::kLanes, copy_slab<float>, multiply_in_place<float>};
}
PackedProducts<double> double_panels() {
  return {Pack<double>::kLanes, copy_slab<double>, multiply_in_place<double>};
}
void float_product(const Product<float>& product) { Tasks<float>(product).run(); }
void double_product(const Product<double>& product) { Tasks<double>(product).run(); }

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(float_product);
HWY_EXPORT(double_product);
HWY_EXPORT(float_panels);
HWY_EXPORT(double_panels);

void simd_packed_products(PackedProducts<float>& products) {
  products = HWY_DYNAMIC_DISPATCH(float_panels)();
}
void simd_packed_products(PackedProducts<double>& products) {
  products = HWY_DYNAMIC_DISPATCH(double_panels)();
}

void tiled_product(const Product<float>& product) { HWY_DYNAMIC_DISPATCH(float_product)(product); }
void tiled_product(const Product<double>& product) {
  HWY_DYNAMIC_DISPATCH(double_product)(product);
}

}  // namespace twingrad::detail::cpu
#endif
