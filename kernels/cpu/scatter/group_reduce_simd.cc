// Sums, means and extremes over groups of rows, and their gradients.
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/elementwise/copy.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/reduce/in_range.h"
#include "twingrad/kernels/cpu/scatter/group_tasks.h"
#include "twingrad/kernels/cpu/scatter/indexed_rows.h"
#include "twingrad/kernels/cpu/simd/row_target.h"
#include "twingrad/kernels/math/scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "twingrad/kernels/cpu/scatter/group_reduce_simd.cc"
#include <hwy/foreach_target.h>

#include "twingrad/kernels/cpu/scatter/driver-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

using scalar::where;
using std::int64_t;

// Narrower integers have been widened.
inline constexpr DTypeSet kCompared = kComputeFloats | DTypeSet{kInt64};

struct FlatSum {
  template <class T>
  static void run(const ScatteredRows<T>& rows, Arrays in, Arrays out) {
    rows.sum_elements(rows.elements(in[0]), rows.entries(out[0]));
  }
};

template <class T>
struct GroupSum {
  using State = Strip<T>;
  using Flat = FlatSum;
  static constexpr bool kWidens = true;
  static constexpr bool kPacksRows = true;

  GroupSum(Arrays in, Arrays out) : x(in[0].data<T>()), y(out[0].data<T>()) {}

  static State merge(State a, State b) { return a + b; }

  template <class Rows>
  State summarize(const Rows& rows) const {
    State total(0);
    for (int64_t i = rows.begin; i < rows.end; i += Rows::kStep) total = total + rows.fetch(x, i);
    return Rows::total_of(total);
  }

  void finish(const GroupRows& rows, State total) const {
    store_strip(total, y + rows.slot, rows.count);
  }

  template <class Rows>
  void run_wide(const Rows& rows) const {
    typename Rows::Value total;
    for (int64_t i = rows.begin; i < rows.end; ++i) total = total + rows.fetch(x, i);
    total.store(y + rows.slot);
  }

  const T* x;
  T* y;
};

// An empty group has the mean 0.
void group_mean_kernel(Arrays in, Arrays out, const Attrs& attrs) {
  group_kernel<GroupSum, kAccumulated>(in, out, attrs);
  const int64_t groups = out[0].shape()[1];
  const int64_t columns = out[0].shape()[2] * (is_complex(out[0].dtype()) ? 2 : 1);
  visit_dtype<kComputeFloats>(real_type(out[0].dtype()), [&]<class T>() {
    parallel_for(out[0].shape()[0] * groups, columns + 4, [&](int64_t begin, int64_t end) HWY_ATTR {
      for (int64_t line = begin, group = begin % groups; line < end; ++line) {
        const int64_t* const range = in[2].data<int64_t>() + 2 * group;
        const Pack<T> size = static_cast<double>(std::max<int64_t>(range[1] - range[0], 1));
        T* const row = out[0].data<T>() + line * columns;
        for (Chunk<T> c(columns); c; ++c) c.store(c.load(row) / size, row);
        if (++group == groups) group = 0;
      }
    });
  });
}

// (x) to the extreme and its row. A position is kept as a piece and a place in it, since both are
// small enough for the lanes of any T to hold exactly.
template <class T, bool Largest>
struct GroupExtreme {
  struct State {
    Strip<T> best;
    Strip<T> piece;
    Strip<T> place;
  };

  GroupExtreme(Arrays in, Arrays out)
      : x(in[0].data<T>()), y(out[0].data<T>()), arg(out[1].data<int64_t>()) {}

  // The first of equals stays, and so does the first NaN.
  static auto beats(Strip<T> later, Strip<T> best) {
    const auto further = Largest ? later > best : later < best;
    if constexpr (std::is_floating_point_v<T>) {
      return logical_or(further, hn::AndNot(isnan(best), isnan(later)));
    } else {
      return further;
    }
  }

  static State merge(const State& a, const State& b) {
    const auto wins = beats(b.best, a.best);
    return {where(wins, b.best, a.best), where(wins, b.piece, a.piece),
            where(wins, b.place, a.place)};
  }

  State summarize(const GroupRows& rows) const {
    const int64_t piece = (rows.begin - rows.group_begin) / kRowsPerPiece;
    State state{rows.begin < rows.end ? rows.fetch(x, rows.begin) : Strip<T>(0), Strip<T>(piece),
                Strip<T>(0)};
    Strip<T> place(0);
    for (int64_t i = rows.begin + 1; i < rows.end; ++i) {
      place = place + 1;
      state = merge(state, {rows.fetch(x, i), state.piece, place});
    }
    return state;
  }

  void finish(const GroupRows& rows, const State& state) const {
    constexpr int64_t kWidth = strip_width<T>();
    T pieces[kWidth];
    T places[kWidth];
    store_strip(state.best, y + rows.slot, rows.count);
    store_strip(state.piece, pieces, kWidth);
    store_strip(state.place, places, kWidth);
    for (int64_t k = 0; k < std::min(kWidth, rows.count); ++k) {
      const int64_t position = rows.group_begin + static_cast<int64_t>(pieces[k]) * kRowsPerPiece +
                               static_cast<int64_t>(places[k]);
      arg[rows.slot + k] = rows.begin < rows.end ? rows.row(position) : rows.all_rows;
    }
  }

  const T* x;
  T* y;
  int64_t* arg;
};

template <class T>
using GroupMax = GroupExtreme<T, true>;
template <class T>
using GroupMin = GroupExtreme<T, false>;

template <class T>
void spread_rows(const IndexedRows& rows, const T* values, T* to) {
  if constexpr (std::is_floating_point_v<T>) {
    indexed_row_loops<T>(rows.width).take(rows, values, to);
  } else {
    for (int64_t i = 0; i < rows.length; ++i) {
      for (int64_t c = 0; c < rows.width; ++c)
        *to++ = rows.index[i] < rows.count ? values[rows.index[i] * rows.width + c] : T(0);
    }
  }
}

void group_spread_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const int64_t groups = in[0].shape()[1];
  const int64_t rows = out[0].shape()[1];
  const int64_t columns = out[0].shape()[2];
  visit_dtype<kAccumulated>(in[0].dtype(), [&]<class T>() {
    parallel_for(out[0].shape()[0] * rows, columns + 8, [&](int64_t begin, int64_t end) {
      for (int64_t length = 0; begin < end; begin += length) {
        length = std::min(end - begin, rows - begin % rows);
        spread_rows(
            {in[1].data<int64_t>() + begin % rows, length, groups, columns, 0, out[0].numel()},
            in[0].data<T>() + begin / rows * groups * columns, out[0].data<T>() + begin * columns);
      }
    });
  });
}

// (g, arg): zeros, with each cotangent at the row that won. No two groups share a row.
void group_extreme_grad_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  clear(out[0]);
  const int64_t groups = in[0].shape()[1];
  const int64_t rows = out[0].shape()[1];
  const int64_t columns = out[0].shape()[2];
  if (out[0].numel() == 0) return;
  const int64_t ahead = ceil_div(kRowsAhead, columns);
  visit_dtype<kComputeFloats>(in[0].dtype(), [&]<class T>() {
    parallel_for(in[0].shape()[0] * groups, 8 * columns + 1, [&](int64_t begin, int64_t end) {
      for (int64_t group = begin; group < end; ++group) {
        T* const dx = out[0].data<T>() + group / groups * rows * columns;
        const T* const g = in[0].data<T>() + group * columns;
        const int64_t* const arg = in[1].data<int64_t>() + group * columns;
        // Stores to random places would wait for each other's misses.
        const int64_t* const later = arg + std::min(ahead, end - 1 - group) * columns;
        for (int64_t c = 0; c < columns; ++c) {
          __builtin_prefetch(dx + std::min(later[c], rows - 1) * columns + c);
          if (arg[c] < rows) dx[arg[c] * columns + c] = g[c];
        }
      }
    });
  });
}

void add_group_reductions(KernelTable& table) {
  table.add_dense("group_sum", in_range<group_kernel<GroupSum, kAccumulated>>);
  table.add_dense("group_mean", in_range<group_mean_kernel>);
  table.add_dense("group_spread", group_spread_kernel);
  table.add_dense("group_max", group_kernel<GroupMax, kCompared>);
  table.add_dense("group_min", group_kernel<GroupMin, kCompared>);
  table.add_dense("group_extreme_grad", group_extreme_grad_kernel);
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace twingrad::detail::cpu {

HWY_EXPORT(add_group_reductions);

void add_group_reduce_kernels(KernelTable& table) {
  add_by_row_width(table, HWY_DYNAMIC_DISPATCH(add_group_reductions),
                   HWY_CHOOSE_AVX2(add_group_reductions));
}

}  // namespace twingrad::detail::cpu
#endif
