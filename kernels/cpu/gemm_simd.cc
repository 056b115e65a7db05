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
  const T* b;  // Dense, and padded with zeros to whole packs.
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
  for (std::int64_t left = slab.depth, at = 0; left > 0; --left, at += a_step) {
    P b_row[Packs];
#pragma GCC unroll 4
    for (int p = 0; p < Packs; ++p, b += P::kLanes) b_row[p] = P::load(b);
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

template <class T>
void copy_slab(Matrix<T> b, std::int64_t depth, std::int64_t columns, T* to) {
  using P = Pack<T>;
  const std::int64_t width = ceil_div(columns, P::kLanes) * P::kLanes;
  if (b.column_stride == 1 || columns == 1) {
    for (std::int64_t i = 0; i < depth; ++i) {
      for (std::int64_t j = 0; j < width; j += P::kLanes) {
        P::load(b.at(i, j), columns - j).store(to + i * width + j);
      }
    }
    return;
  }
  if (width > columns) {
    for (std::int64_t i = 1; i <= depth; ++i) P().store(to + i * width - P::kLanes);
  }
  // Transposing in strips keeps the lines that are being written in L1.
  constexpr std::int64_t kStrip = 32;
  for (std::int64_t first = 0; first < depth; first += kStrip) {
    const std::int64_t last = std::min(depth, first + kStrip);
    for (std::int64_t j = 0; j < columns; ++j) {
      for (std::int64_t i = first; i < last; ++i) to[i * width + j] = *b.at(i, j);
    }
  }
}

// A task is one panel of columns, for a band of rows.
template <class T>
class Tasks {
 public:
  explicit Tasks(const Product<T>& product) : p_(product), panels_(ceil_div(p_.n, kPanel)) {}

  void run() const {
    const std::int64_t work = std::min(p_.m, kRowsPerTask) * p_.k * ceil_div(width(), kLanes);
    parallel_for(ceil_div(p_.m, kRowsPerTask) * panels_, work, *this);
  }

  HWY_NOINLINE void operator()(std::int64_t begin, std::int64_t end) const {
    const std::int64_t depth = ceil_div(p_.k, ceil_div(p_.k, kSlabDepth));
    const Scratch<T> buffer(depth * ceil_div(width(), kLanes) * kLanes);
    for (std::int64_t task = begin; task < end; ++task) {
      const std::int64_t row = task / panels_ * kRowsPerTask;
      const std::int64_t column = task % panels_ * kPanel;
      Slab<T> slab{
          p_.a, buffer.data(), 0, std::min(kPanel, p_.n - column), p_.c + row * p_.n + column,
          p_.n, p_.addend};
      if (slab.addend.data != nullptr) slab.addend.data = p_.addend.at(row, column);
      for (std::int64_t inner = 0; inner < p_.k; inner += depth) {
        slab.a.data = p_.a.at(row, inner);
        slab.depth = std::min(depth, p_.k - inner);
        copy_slab<T>({p_.b.at(inner, column), p_.b.row_stride, p_.b.column_stride}, slab.depth,
                     slab.columns, buffer.data());
        multiply_slab(slab, std::min(kRowsPerTask, p_.m - row));
        slab.addend = {slab.c, p_.n, 1};
      }
    }
  }

 private:
  static constexpr std::int64_t kLanes = Pack<T>::kLanes;
  static constexpr std::int64_t kPanel = kMaxPacks * kLanes;

  std::int64_t width() const { return std::min(p_.n, kPanel); }

  const Product<T>& p_;
  std::int64_t panels_;
};

template <class T>
struct Panels {
  static constexpr std::int64_t kLanes = Pack<T>::kLanes;
  static constexpr std::int64_t kPanel = kMaxPacks * kLanes;

  static std::int64_t size(std::int64_t k, std::int64_t n) {
    return k * ceil_div(n, kLanes) * kLanes;
  }

  static void pack(Matrix<T> b, std::int64_t k, std::int64_t n, T* to) {
    for (std::int64_t column = 0; column < n; column += kPanel) {
      copy_slab<T>({b.at(0, column), b.row_stride, b.column_stride}, k,
                   std::min(kPanel, n - column), to + column * k);
    }
  }

  static void multiply(const Product<T>& p) {
    for (std::int64_t column = 0; column < p.n; column += kPanel) {
      Slab<T> slab{
          p.a,     p.b.data + column * p.k, p.k, std::min(kPanel, p.n - column), p.c + column, p.n,
          p.addend};
      if (slab.addend.data != nullptr) slab.addend.data += column;
      multiply_slab(slab, p.m);
    }
  }

  static PackedProducts<T> products() { return {size, pack, multiply}; }
};

PackedProducts<float> float_panels() { return Panels<float>::products(); }
PackedProducts<double> double_panels() { return Panels<double>::products(); }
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
