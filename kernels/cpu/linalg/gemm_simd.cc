// The product is cut into bands of rows, slabs of the inner dim and panels of a few packs of
// columns. An operand is copied only where its strides would slow the tiles down, so small and
// skinny products pay almost nothing for set-up.
#include <tuple>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/linalg/gemm.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/linalg/gemm_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/linalg/gemm_copy-inl.h"
#include "twingrad/kernels/cpu/linalg/gemm_tiles-inl.h"
#include "twingrad/kernels/cpu/simd/short_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

inline constexpr std::int64_t kSlabDepth = 256;
inline constexpr std::int64_t kRowsPerTask = 528;  // A multiple of every tile's rows.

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

// Short dense rows times one column, of which a tile would fill one lane. It adds as a tile does.
template <class T>
struct ShortDots {
  static bool suits(const Product<T>& p) {
    return p.n == 1 && p.k <= kLongestShortRow && p.a.row_stride == p.k &&
           (p.k == 1 || p.a.column_stride == 1) && p.addend.row_stride == 0;
  }

  explicit ShortDots(const Product<T>& product) : p(product) {
    for (int k = 0; k < p.k; ++k) weights[k] = *p.b.at(k, 0);
    if (p.addend.data != nullptr) bias = *p.addend.data;
  }

  HWY_INLINE Pack<T> across(const Pack<T>* columns, int length) const {
    Pack<T> total;
    for (int k = 0; k < length; ++k) total = mul_add<T>(columns[k], weights[k], total);
    return total + bias;
  }

  void operator()(std::int64_t begin, std::int64_t end) const {
    fold_short_rows(p.a.at(begin, 0), end - begin, p.k, p.c + begin, *this);
  }

  const Product<T>& p;
  T weights[kLongestShortRow] = {};
  T bias = -T(0);  // Adding it changes no number.
};

// A task is one panel of columns, for a band of rows.
template <class T>
class Tasks {
 public:
  explicit Tasks(const Product<T>& product)
      : p_(product),
        panels_{p_.n},
        depth_(ceil_div(p_.k, ceil_div(p_.k, most_depth()))),
        is_large_(std::max(std::max(p_.m, p_.n) * p_.k, p_.m * p_.n) > kCachedElements) {}

  void run() const {
    if (ShortDots<T>::suits(p_)) return parallel_for(p_.m, 1, ShortDots<T>(p_));
    const std::int64_t work =
        std::min(p_.m, kRowsPerTask) * p_.k * ceil_div(panels_.width(0), Pack<T>::kLanes);
    parallel_for(ceil_div(p_.m, kRowsPerTask) * panels_.count(), work, *this);
  }

  void operator()(std::int64_t begin, std::int64_t end) const {
    const std::int64_t count = panels_.count();
    for (std::int64_t band = begin / count; band * count < end; ++band) {
      multiply_band(band * kRowsPerTask, std::max<std::int64_t>(begin - band * count, 0),
                    std::min(end - band * count, count));
    }
  }

 private:
  // A slab of a stays in L2 while it meets panel after panel.
  HWY_NOINLINE void multiply_band(std::int64_t row, std::int64_t first_panel,
                                  std::int64_t end_panel) const {
    const std::int64_t rows = std::min(kRowsPerTask, p_.m - row);
    // Columns that lie far apart compete for the same cache sets.
    const bool copies_a = p_.a.column_stride > kNearStride && end_panel - first_panel > 3;
    const Scratch<T> a_copy(copies_a ? rows * whole_packs<T>(depth_) : 0);
    const Scratch<T> b_copy(depth_ * whole_packs<T>(panels_.width(0)));
    const Scratch<Lookahead::Range> ranges(is_large_ ? kSlabDepth : 0);
    for (std::int64_t inner = 0; inner < p_.k; inner += depth_) {
      Slab<T> slab{
          .a = p_.a.from(row, inner), .depth = std::min(depth_, p_.k - inner), .c_stride = p_.n};
      if (copies_a) {
        copy_slab(slab.a, rows, slab.depth, a_copy.data());
        slab.a = {a_copy.data(), whole_packs<T>(slab.depth), 1};
      }
      Lookahead next;
      if (is_large_ && is_narrow()) next = step_after(row, inner, ranges.data());
      for (std::int64_t panel = first_panel; panel < end_panel; ++panel) {
        const std::int64_t column = panels_.start(panel);
        slab.columns = panels_.width(panel);
        slab.c = p_.c + row * p_.n + column;
        slab.addend = inner > 0                   ? Matrix<T>{slab.c, p_.n, 1}
                      : p_.addend.data != nullptr ? p_.addend.from(row, column)
                                                  : Matrix<T>{};
        take_b(p_.b.from(inner, column), slab, b_copy.data());
        if (is_large_ && !is_narrow() && panel + 1 < end_panel)
          next = slab_of_b(inner, panel + 1, ranges.data());
        multiply_slab(slab, rows, next);
      }
    }
  }

  bool is_narrow() const { return p_.n <= kNearStride; }

  // Shallow slabs of a small c fit in L1. In float32, so many more partial sums would drift.
  std::int64_t most_depth() const {
    return sizeof(T) == 8 && is_narrow() && p_.m <= kNearStride ? kSlabDepth / 4 : kSlabDepth;
  }

  static void take_b(Matrix<T> b, Slab<T>& slab, T* buffer) {
    if (b.column_stride != 1 || slab.columns % Pack<T>::kLanes != 0 || b.row_stride > kNearStride) {
      copy_slab(b, slab.depth, slab.columns, buffer);
      b = {buffer, whole_packs<T>(slab.columns), 1};
    }
    slab.b = b.data;
    slab.b_stride = b.row_stride;
  }

  // A narrow product does so little with each element that it must overlap that with the reading.
  Lookahead step_after(std::int64_t row, std::int64_t inner, Lookahead::Range* ranges) const {
    inner += depth_;
    if (inner >= p_.k) std::tie(row, inner) = std::pair(row + kRowsPerTask, 0);
    if (row >= p_.m) return {};
    const std::int64_t rows = std::min(kRowsPerTask, p_.m - row);
    const std::int64_t depth = std::min(depth_, p_.k - inner);
    Lookahead::Range* end = list_if_dense(p_.a.from(row, inner), rows, depth, ranges);
    end = inner > 0 ? list_if_dense(p_.b.from(inner, 0), depth, p_.n, end)
                    : list_if_dense({p_.c + row * p_.n, p_.n, 1}, rows, p_.n, end);
    return Lookahead({ranges, end});
  }

  Lookahead slab_of_b(std::int64_t inner, std::int64_t panel, Lookahead::Range* ranges) const {
    const Matrix<T> b = p_.b.from(inner, panels_.start(panel));
    return Lookahead(
        {ranges, list(b, std::min(depth_, p_.k - inner), panels_.width(panel), ranges)});
  }

  // These two add a matrix's memory to a list, and return the list's new end.
  static Lookahead::Range* list_if_dense(Matrix<T> x, std::int64_t rows, std::int64_t columns,
                                         Lookahead::Range* end) {
    if ((x.column_stride == 1 && x.row_stride == columns) ||
        (x.row_stride == 1 && x.column_stride == rows))
      *end++ = std::as_bytes(std::span(x.data, rows * columns));
    return end;
  }
  static Lookahead::Range* list(Matrix<T> x, std::int64_t rows, std::int64_t columns,
                                Lookahead::Range* end) {
    if (x.column_stride != 1)
      return x.row_stride == 1 ? list(x.transposed(), columns, rows, end) : end;
    for (std::int64_t i = 0; i < rows; ++i) *end++ = std::as_bytes(std::span(x.at(i, 0), columns));
    return end;
  }

  static constexpr std::int64_t kNearStride = 64;
  static constexpr std::int64_t kCachedElements = (512 << 10) / sizeof(T);

  const Product<T>& p_;
  Panels<T> panels_;
  std::int64_t depth_;
  bool is_large_;  // Whether some operand is beyond L2.
};

template <class T>
void multiply_in_place(const Product<T>& p, Lookahead& next) {
  if (ShortDots<T>::suits(p)) return ShortDots<T>(p)(0, p.m);
  const Panels<T> panels{p.n};
  for (std::int64_t panel = 0; panel < panels.count(); ++panel) {
    const std::int64_t column = panels.start(panel);
    Slab<T> slab{p.a, p.b.data + column, p.b.row_stride, p.k, panels.width(panel), p.c + column,
                 p.n, p.addend};
    if (slab.addend.data != nullptr) slab.addend.data += column;
    multiply_slab(slab, p.m, next);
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
