// The one driver of all kernels over groups. Arrays are [batch, rows or groups, columns], and the
// last three inputs are the keys, bounds and order. A policy P, built from the arrays, gives:
//
//   State summarize(rows)       folds a strip of columns over a small group or a piece of a group
//   State merge(first, second)  joins the states of consecutive pieces
//   finish(rows, state)         optional: writes the group's result
//   emit(rows, state)           optional: writes a result for each row
//   run_whole(rows)             optional: all of these at once, for a small group
//   run_wide(rows)              with `kWidens`: the same on `WideRows` of floats
//
// With `kPacksRows`, the functions take `PackedRows` too, which a single column of floats then
// uses. With `Flat`, narrow rows of floats in no order go through `Flat::run(ScatteredRows, in,
// out)` instead.
#if defined(TWINGRAD_GROUPS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef TWINGRAD_GROUPS_INL_H
#undef TWINGRAD_GROUPS_INL_H
#else
#define TWINGRAD_GROUPS_INL_H
#endif

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cpu/kernel_table.h"
#include "twingrad/kernels/cpu/scatter/group_rows-inl.h"
#include "twingrad/kernels/cpu/scatter/group_tasks.h"
#include "twingrad/kernels/cpu/scatter/scattered_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace twingrad::detail::cpu::HWY_NAMESPACE {

template <class T, class P, class Rows>
class GroupDriver {
 public:
  GroupDriver(const Array& source, Arrays in, Arrays out)
      : policy_(in, out),
        tasks_(in[in.size() - 2]),
        batches_(source.shape()[0]),
        groups_(in[in.size() - 2].shape()[0]),
        blank_{in[in.size() - 1].defined() ? in[in.size() - 1].data<std::int64_t>() : nullptr,
               source.shape()[1], source.shape()[2]},
        strips_(ceil_div(blank_.columns, kWidth)),
        states_(batches_ * tasks_.pieces.size() * strips_) {}

  void run() {
    const std::int64_t pieces = std::ssize(tasks_.pieces);
    in_parallel(std::ssize(tasks_.runs) - 1, std::min(kRowsPerRun, blank_.all_rows + groups_),
                &GroupDriver::run_small_groups);
    in_parallel(pieces, kRowsPerPiece, &GroupDriver::summarize_piece);
    in_parallel(std::ssize(tasks_.first_pieces) - 1, 8, &GroupDriver::merge_pieces);
    if constexpr (kEmits) in_parallel(pieces, kRowsPerPiece, &GroupDriver::emit_piece);
  }

 private:
  using State = typename P::State;
  using Task = void (GroupDriver::*)(std::int64_t batch, std::int64_t index);

  static constexpr std::int64_t kWidth = strip_width<T>();
  static constexpr bool kEmits = requires(P p, Rows rows, State s) { p.emit(rows, s); };
  static constexpr bool kFinishes = requires(P p, Rows rows, State s) { p.finish(rows, s); };
  static constexpr bool kWidens =
      std::is_floating_point_v<T> && std::is_same_v<Rows, GroupRows> && requires {
    P::kWidens;
  };

  void in_parallel(std::int64_t count, std::int64_t rows, Task task) {
    constexpr std::int64_t kWorkPerStrip = 16;
    parallel_for(batches_ * count, rows * strips_ * kWorkPerStrip,
                 [&](std::int64_t first, std::int64_t last) {
                   for (std::int64_t i = first; i < last; ++i) (this->*task)(i / count, i % count);
                 });
  }

  HWY_INLINE Rows rows_of(std::int64_t batch, std::int64_t group, std::int64_t begin,
                          std::int64_t strip) const {
    Rows rows{blank_};
    rows.group_begin = tasks_.begin(group);
    rows.begin = begin;
    rows.end = std::min(tasks_.end(group), begin + kRowsPerPiece);
    rows.own_end = rows.end;
    rows.offset = batch * rows.all_rows * rows.columns + strip * kWidth;
    rows.slot = (batch * groups_ + group) * rows.columns + strip * kWidth;
    rows.count = rows.columns - strip * kWidth;
    return rows;
  }

  HWY_INLINE Rows rows_of_piece(std::int64_t batch, std::int64_t piece, std::int64_t strip) const {
    return rows_of(batch, tasks_.pieces[piece].group, tasks_.pieces[piece].begin, strip);
  }

  // The states of one strip lie side by side, piece after piece.
  State* state(std::int64_t batch, std::int64_t piece, std::int64_t strip) const {
    return states_.data() + (batch * strips_ + strip) * std::ssize(tasks_.pieces) + piece;
  }

  // Returns the first strip that is left.
  template <int N>
  HWY_INLINE std::int64_t run_wide_strips(std::int64_t batch, std::int64_t group,
                                          std::int64_t strip) const {
    if constexpr (N > 1 && kWidens) {
      for (; (strip + N) * kWidth <= blank_.columns; strip += N)
        policy_.run_wide(WideRows<T, N>{rows_of(batch, group, tasks_.begin(group), strip)});
      return run_wide_strips<N / 2>(batch, group, strip);
    } else {
      return strip;
    }
  }

  HWY_NOINLINE HWY_FLATTEN void run_small_groups(std::int64_t batch, std::int64_t run) {
    const std::int64_t run_end = tasks_.end(tasks_.runs[run + 1] - 1);
    for (std::int64_t group = tasks_.runs[run]; group < tasks_.runs[run + 1]; ++group) {
      if (tasks_.is_large(group)) continue;
      for (std::int64_t strip = run_wide_strips<4>(batch, group, 0); strip < strips_; ++strip) {
        Rows rows = rows_of(batch, group, tasks_.begin(group), strip);
        rows.own_end = run_end;  // Large groups come after all the runs.
        if constexpr (requires { policy_.run_whole(rows); }) {
          policy_.run_whole(rows);
        } else {
          const State whole = policy_.summarize(rows);
          if constexpr (kFinishes) policy_.finish(rows, whole);
          if constexpr (kEmits) policy_.emit(rows, whole);
        }
      }
    }
  }

  HWY_NOINLINE void summarize_piece(std::int64_t batch, std::int64_t piece) {
    for (std::int64_t strip = 0; strip < strips_; ++strip) {
      *state(batch, piece, strip) = policy_.summarize(rows_of_piece(batch, piece, strip));
    }
  }

  HWY_NOINLINE void merge_pieces(std::int64_t batch, std::int64_t large) {
    const std::int64_t first = tasks_.first_pieces[large];
    const std::int64_t count = tasks_.first_pieces[large + 1] - first;
    for (std::int64_t strip = 0; strip < strips_; ++strip) {
      State* const states = state(batch, first, strip);
      for (std::int64_t step = 1; step < count; step *= 2) {
        for (std::int64_t i = 0; i + step < count; i += 2 * step) {
          states[i] = P::merge(states[i], states[i + step]);
        }
      }
      for (std::int64_t i = 1; kEmits && i < count; ++i) states[i] = states[0];
      if constexpr (kFinishes) policy_.finish(rows_of_piece(batch, first, strip), states[0]);
    }
  }

  HWY_NOINLINE void emit_piece(std::int64_t batch, std::int64_t piece) {
    for (std::int64_t strip = 0; strip < strips_; ++strip) {
      policy_.emit(rows_of_piece(batch, piece, strip), *state(batch, piece, strip));
    }
  }

  const P policy_;
  const GroupTasks tasks_;
  const std::int64_t batches_;
  const std::int64_t groups_;
  const GroupRows blank_;
  const std::int64_t strips_;
  const Scratch<State> states_;
};

// The choice follows from sizes alone, so the bits do not depend on the threads.
template <class T, class Flat>
bool run_flat(const Array& source, Arrays in, Arrays out) {
  const Array& keys = in[in.size() - 3];
  const Array& bounds = in[in.size() - 2];
  const std::int64_t width = source.shape()[2];
  const Array& order = in[in.size() - 1];
  if (!order.defined()) return false;
  const bool has_order = order.numel() == keys.numel();
  if (has_order &&
      !takes_in_memory_order(width * itemsize(source.dtype()), keys.numel(), bounds.shape()[0]))
    return false;
  const bool large = has_large_groups(bounds);
  parallel_for(source.shape()[0], 8 * keys.numel() * width,
               [&](std::int64_t begin, std::int64_t end) {
                 for (std::int64_t batch = begin; batch < end; ++batch)
                   Flat::run(ScatteredRows<T>(batch, keys, bounds, width, large), in, out);
               });
  return true;
}

template <class T, class P>
HWY_NOINLINE void drive(const Array& source, Arrays in, Arrays out) {
  if constexpr (std::is_floating_point_v<T> && requires { typename P::Flat; }) {
    if (run_flat<T, typename P::Flat>(source, in, out)) return;
  }
  if constexpr (std::is_floating_point_v<T> && requires { P::kPacksRows; }) {
    if (source.shape()[2] == 1) return GroupDriver<T, P, PackedRows<T>>(source, in, out).run();
  }
  GroupDriver<T, P, GroupRows>(source, in, out).run();
}

/// The last input before the keys has a row for each row of the source.
template <template <class> class Policy, const DTypeSet& Types>
void group_kernel(Arrays in, Arrays out, const Attrs& /*attrs*/) {
  const Array& source = in[in.size() - 4];
  if (out[0].numel() == 0) return;
  visit_dtype<Types>(source.dtype(), [&]<class T>() { drive<T, Policy<T>>(source, in, out); });
}

}  // namespace twingrad::detail::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
