// A sparse matrix times a dense one, and the product of two dense ones at a pattern's entries. Work
// is cut by entries, so one crowded row is shared among the threads like any other.
#include <algorithm>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/matrix.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/scatter/group_tasks.h"
#include "twingrad/kernels/cpu/simd/lookahead.h"
#include "twingrad/kernels/cpu/simd/row_target.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/sparse/sparse_matmul_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/simd/pack-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using std::int64_t;

// The rows of a dense operand, one of which each entry names.
template <class T>
struct NamedRows {
  NamedRows(const Array& x, const Array& row_of_entry)
      : first(x.data<T>()),
        last(first + x.numel()),
        width(x.shape()[1]),
        rows(indices_in(row_of_entry)),
        count(row_of_entry.numel()) {}

  HWY_INLINE const T* operator[](int64_t entry) const { return first + rows[entry] * width; }

  /// Reading on into the next row is cheaper than a partial load. Callers drop those lanes.
  HWY_INLINE Pack<T> load_end(const T* from) const { return Pack<T>::load(from, last - from); }

  HWY_INLINE void prefetch(int64_t entry, int64_t column, int64_t columns) const {
    const T* const ahead = (*this)[std::min(entry + distance, count - 1)] + column;
    for (int64_t c = 0; c < columns; c += kPerLine<T>) __builtin_prefetch(ahead + c);
  }

  const T* first;
  const T* last;
  int64_t width;
  const int64_t* rows;
  int64_t count;
  // Narrow rows go by faster.
  int64_t distance = width > kPerLine<T> ? 12 : 40;
};

// Sums of value × row over ranges of entries. A strip of columns stays in registers throughout.
template <class T>
struct WeightedRows {
  HWY_INLINE void sum(int64_t begin, int64_t end, T* to) const {
    if constexpr (std::is_floating_point_v<T>) {
      if (x.width > 1) return strips<8>(begin, end, 0, to);
    }
    for (int64_t c = 0; c < x.width; ++c) {
      T total{};
      for (int64_t i = begin; i < end; ++i) {
        x.prefetch(i, c, 1);
        total += values[i] * x[i][c];
      }
      to[c] = total;
    }
  }

  // The sums of whole rows of one pack, entry by entry. With no loop over a row, no branch waits
  // for its length, and many reads of x are under way at once.
  HWY_INLINE void sum_narrow(int64_t begin, int64_t end, const int64_t* rows, T* y) const {
    const typename Pack<T>::Tag tag;
    Pack<T> total;
    for (int64_t i = begin, previous = -1; i < end; previous = rows[i++]) {
      x.prefetch(i, 0, 1);
      const auto continues = hn::FirstN(tag, rows[i] == previous ? Pack<T>::kLanes : 0);
      total = mul_add<T>(hn::Set(tag, values[i]),
                         x.width == 1 ? hn::Set(tag, *x[i]) : x.load_end(x[i]).v,
                         hn::IfThenElseZero(continues, total.v));
      if (x.width == 1) {
        y[rows[i]] = total.first_lane();
      } else {
        total.store(y + rows[i] * x.width, x.width);
      }
    }
  }

  template <int Packs>
  HWY_INLINE void strips(int64_t begin, int64_t end, int64_t column, T* to) const {
    constexpr int64_t kLanes = Pack<T>::kLanes;
    for (; column + (Packs - 1) * kLanes < x.width; column += Packs * kLanes) {
      Pack<T> totals[Packs];
      for (int64_t i = begin; i < end; ++i) {
        x.prefetch(i, column, (Packs - 1) * kLanes + 1);
        const Pack<T> value = hn::Set(typename Pack<T>::Tag(), values[i]);
        const T* const row = x[i] + column;
#pragma GCC unroll 8
        for (int k = 0; k < Packs; ++k) {
          const T* const at = row + k * kLanes;
          totals[k] = mul_add(value, k + 1 < Packs ? Pack<T>::load(at) : x.load_end(at), totals[k]);
        }
      }
#pragma GCC unroll 8
      for (int k = 0; k < Packs; ++k) {
        totals[k].store(to + column + k * kLanes,
                        k + 1 < Packs ? kLanes : x.width - column - k * kLanes);
      }
    }
    if constexpr (Packs > 1) strips<Packs / 2>(begin, end, column, to);
  }

  const T* values;
  NamedRows<T> x;
};

template <class T>
class SparseProduct {
 public:
  /// Entries are in the order of their rows, in `values` too.
  SparseProduct(const MatrixPattern& matrix, const T* values, const Array& x, const Array& y)
      : groups_(matrix.entries().grouped_by(matrix.row_dims)),
        tasks_(groups_.bounds),
        rows_(indices_in(matrix.entries().offsets(matrix.row_dims, matrix.row_dims))),
        terms_{values, {x, matrix.entries().offsets(matrix.column_dims, matrix.row_dims)}},
        y_(y),
        width_(y.shape()[1]),
        partial_(tasks_.pieces.size() * width_) {}

  void run() const {
    if (groups_.count() < y_.shape()[0]) clear(y_);
    in_parallel(std::ssize(tasks_.runs) - 1, kRowsPerRun, &SparseProduct::sum_short_rows);
    in_parallel(std::ssize(tasks_.pieces), kRowsPerPiece, &SparseProduct::sum_piece);
    in_parallel(std::ssize(tasks_.first_pieces) - 1, 8, &SparseProduct::merge_pieces);
  }

 private:
  void in_parallel(int64_t count, int64_t entries,
                   void (SparseProduct::*task)(int64_t) const) const {
    parallel_for(count, entries * (width_ + 8), [&](int64_t first, int64_t last) {
      for (int64_t i = first; i < last; ++i) (this->*task)(i);
    });
  }

  T* row_for(int64_t group) const { return y_.data<T>() + rows_[tasks_.begin(group)] * width_; }
  T* partial(int64_t piece) const { return partial_.data() + piece * width_; }

  HWY_NOINLINE void sum_short_rows(int64_t run) const {
    const WeightedRows<T> terms = terms_;
    if constexpr (std::is_floating_point_v<T>) {
      if (width_ <= Pack<T>::kLanes) return sum_narrow_rows(run);
    }
    for (int64_t group = tasks_.runs[run]; group < tasks_.runs[run + 1]; ++group) {
      if (!tasks_.is_large(group))
        terms.sum(tasks_.begin(group), tasks_.end(group), row_for(group));
    }
  }

  // Each stretch between two large rows at once.
  HWY_NOINLINE void sum_narrow_rows(int64_t run) const {
    const WeightedRows<T> terms = terms_;
    const int64_t last = tasks_.runs[run + 1];
    for (int64_t first = tasks_.runs[run], end = 0; first < last; first = end + 1) {
      for (end = first; end < last && !tasks_.is_large(end);) ++end;
      if (end > first)
        terms.sum_narrow(tasks_.begin(first), tasks_.end(end - 1), rows_, y_.data<T>());
    }
  }

  HWY_NOINLINE void sum_piece(int64_t piece) const {
    const auto [group, begin] = tasks_.pieces[piece];
    terms_.sum(begin, std::min(begin + kRowsPerPiece, tasks_.end(group)), partial(piece));
  }

  // In a tree, so that a long row does not drift.
  HWY_NOINLINE void merge_pieces(int64_t large) const {
    const int64_t first = tasks_.first_pieces[large];
    const int64_t last = tasks_.first_pieces[large + 1];
    for (int64_t step = 1; step < last - first; step *= 2) {
      for (int64_t piece = first; piece + step < last; piece += 2 * step) {
        for (int64_t c = 0; c < width_; ++c) partial(piece)[c] += partial(piece + step)[c];
      }
    }
    std::copy_n(partial(first), width_, row_for(tasks_.pieces[first].group));
  }

  const Grouping& groups_;
  const GroupTasks tasks_;
  const int64_t* const rows_;
  const WeightedRows<T> terms_;
  const Array& y_;
  const int64_t width_;
  const Scratch<T> partial_;
};

// (values, x)
void sparse_matmul_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  if (out[0].numel() == 0) return;
  const auto& matrix = attrs.payload.as<MatrixPattern>();
  const Array& order = matrix.entries().grouped_by(matrix.row_dims).order;
  const Array values = order.defined() ? Array::empty(in[0].shape(), in[0].dtype()) : in[0];
  visit_dtype<kComputeNumbers>(values.dtype(), [&]<class T>() {
    parallel_for(order.defined() ? order.numel() : 0, 4, [&](int64_t begin, int64_t end) {
      std::transform(indices_in(order) + begin, indices_in(order) + end, values.data<T>() + begin,
                     [from = in[0].data<T>()](int64_t entry) { return from[entry]; });
    });
    SparseProduct<T>(matrix, values.data<T>(), in[1], out[0]).run();
  });
}

// The dot product of two rows for each entry.
template <class T>
struct RowProducts {
  // Lanes take this many columns before they move into a float64, so that long rows do not drift.
  static constexpr int64_t kBlock = 512;

  HWY_NOINLINE void operator()(int64_t begin, int64_t end) const {
    const RowProducts rows = *this;
    for (int64_t entry = begin; entry < end; ++entry) to[entry] = static_cast<T>(rows.dot(entry));
  }

  HWY_INLINE Wide<T> dot(int64_t entry) const {
    const int64_t width = a.width;
    b.prefetch(entry, 0, std::min(width, kBlock / 4));
    Wide<T> total{};
    if constexpr (std::is_floating_point_v<T>) {
      if (width > 2) {
        for (int64_t c = 0; c < width; c += kBlock) {
          total += block(a[entry] + c, b[entry] + c, std::min(kBlock, width - c));
        }
        return total;
      }
    }
    for (int64_t c = 0; c < width; ++c) total += a[entry][c] * b[entry][c];
    return total;
  }

  HWY_INLINE T block(const T* left, const T* right, int64_t length) const {
    using P = Pack<T>;
    P even;
    P odd;
    int64_t c = 0;
    for (; c + 2 * P::kLanes <= length; c += 2 * P::kLanes) {
      even = mul_add(P::load(left + c), P::load(right + c), even);
      odd = mul_add(P::load(left + c + P::kLanes), P::load(right + c + P::kLanes), odd);
    }
    for (; c < length; c += P::kLanes) {
      even = even + (a.load_end(left + c) * b.load_end(right + c)).first(length - c);
    }
    return (even + odd).sum_of_lanes();
  }

  NamedRows<T> a;
  NamedRows<T> b;
  T* to;
};

// (a, b)
void masked_matmul_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  const auto& matrix = attrs.payload.as<MatrixPattern>();
  visit_dtype<kComputeNumbers>(in[0].dtype(), [&]<class T>() {
    RowProducts<T> products{{in[0], matrix.rows()}, {in[1], matrix.columns()}, out[0].data<T>()};
    // The operand whose rows come in order needs no prefetching.
    if (matrix.row_dims.back() > matrix.column_dims.back()) std::swap(products.a, products.b);
    parallel_for(out[0].numel(), in[0].shape()[1] + 16, products);
  });
}

void add_sparse_matmul(KernelTable& table) {
  table.add_dense("sparse_matmul", sparse_matmul_kernel);
  table.add_dense("masked_matmul", masked_matmul_kernel);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_sparse_matmul);

void add_sparse_matmul_kernels(KernelTable& table) {
  add_by_row_width(table, HWY_DYNAMIC_DISPATCH(add_sparse_matmul),
                   HWY_CHOOSE_AVX2(add_sparse_matmul));
}

}  // namespace twingrad::detail::cpu
#endif
