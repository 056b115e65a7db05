// A kernel along lines is a program for one `Line`: a few folds and scans, and then what it writes.
// A block runs the whole program on a line, so one launch does for all of them.
//
// A line that is too long for one block is cut into pieces, and the launch runs the program in
// stages. In stage k, each piece folds its own terms of the k-th fold or scan, and keeps the state.
// Later stages merge those states instead, and only the last one writes.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>

#include "twingrad/kernels/cuda/lines/lines.h"

namespace twingrad::detail::gpu {

/// How lines are shared out among blocks. It follows from the sizes alone, and so do the bits.
struct Sharing {
  /// About as many as a large GPU holds at once.
  static constexpr int64_t kEnoughThreads = 1 << 17;
  /// A line with no more is never cut.
  static constexpr int64_t kMostTermsPerLane = 64;

  explicit Sharing(const Lines& all) : lines(all) {
    constexpr int64_t kUsualTermsPerLane = 8;
    constexpr int64_t kLongestPiece = 1 << 29;
    const int64_t usual = lines.rows / std::max<int64_t>(lines.groups, 1);
    // Adjacent blocks take adjacent columns, and a warp should read whole rows of those.
    const int64_t most_lanes =
        lines.columns == 1 ? toolkit::Blocks::kMostLanes : 32 / lines.columns;
    lanes = static_cast<int>(std::bit_floor<std::uint64_t>(
        std::max<int64_t>(std::min(usual / kUsualTermsPerLane, most_lanes), 1)));
    // With pieces of √rows, merging their states takes no longer than folding one.
    const bool has_enough_lines = lines.count() * lanes >= kEnoughThreads;
    piece_length = std::min(std::max({kMostTermsPerLane * lanes, has_enough_lines ? 4 * usual : 0,
                                      static_cast<int64_t>(std::sqrt(lines.rows))}),
                            kLongestPiece);
    cuts = lines.longest > piece_length ? ceil_div(lines.rows, piece_length) : 0;
    whole_lines = cuts > 0 && lines.bounds == nullptr ? 0 : lines.count();
  }

  Lines lines;
  int lanes;
  /// A longer line is cut at the multiples of this position, apart from the first that it has.
  int64_t piece_length;
  /// How many such multiples there are, or 0 if no line can be longer.
  int64_t cuts;
  /// All lines, unless none of them can be whole.
  int64_t whole_lines;
};

/// A position in a line.
struct Spot {
  /// In an array of [batch, rows, columns].
  int64_t element;
  /// Its line's, in an array of [batch, groups, columns].
  int64_t line;
  int64_t row;
  int64_t column;
};

class Line {
 public:
  /// How far the pieces have come.
  struct Stage {
    int number;
    int last;
    /// [steps, batch, cuts, columns], each of `state_bytes`.
    std::byte* states;
    int state_bytes;
  };

  /// A whole line.
  TG_DEVICE Line(const Block& block, const Sharing& sharing, int64_t line)
      : block_(block),
        sharing_(sharing),
        lines_(sharing.lines),
        cell_(line, lines_.groups, lines_.columns),
        group_(cell_.middle),
        all_(lines_.range_of(group_)),
        own_(all_) {}

  /// The piece of a line at one of the cuts, which are numbered as [batch, cuts, columns].
  TG_DEVICE Line(const Block& block, const Sharing& sharing, int64_t cut, const Stage& stage)
      : block_(block),
        sharing_(sharing),
        lines_(sharing.lines),
        cell_(cut, sharing.cuts, lines_.columns),
        stage_(stage) {
    const int64_t position = cell_.middle * sharing.piece_length;
    group_ = lines_.group_of(lines_.row_at(position));
    if (group_ < lines_.groups) all_ = lines_.range_of(group_);
    piece_ = static_cast<int>((position - all_.begin) / sharing.piece_length);
    pieces_ = piece_ + 1 + static_cast<int>((all_.end - position - 1) / sharing.piece_length);
    own_ = {is_first() ? all_.begin : position,
            piece_ + 1 == pieces_ ? all_.end : position + sharing.piece_length};
  }

  TG_DEVICE int64_t index() const {
    return (cell_.slab * lines_.groups + group_) * lines_.columns + cell_.column;
  }
  TG_DEVICE int64_t length() const { return all_.length(); }
  TG_DEVICE bool is_first() const { return piece_ == 0; }

  /// The fold of `term(spot)` over the line, in any order, or `empty`.
  template <class State, class Term>
  TG_DEVICE State fold(const State& empty, const Term& term) {
    const int step = steps_++;
    if (length() == 0 || (is_cut() && step > stage_.number)) return empty;
    const bool merges = is_cut() && step < stage_.number;
    const auto state = fold_together<State>(block_, merges ? pieces_ : own_length(), [&](int i) {
      return merges ? kept<State>(step, i) : State(term(spot(own_.begin + i)));
    });
    keep(step, state);
    return state;
  }

  struct Order {
    bool reverse = false;
    bool exclusive = false;
  };

  /// Calls `emit(spot, state)` with the fold of the terms up to each position, or with `empty`.
  /// No term may read what an `emit` writes. If one of those states `depends_on_order`, the
  /// positions are emitted again, with the terms folded one by one.
  template <class State, class Term, class Emit>
  TG_DEVICE void scan(Order order, const State& empty, const Term& term, const Emit& emit) {
    const int step = steps_++;
    if (!writes() && step != stage_.number) return;
    // The states of the earlier pieces come first, as if they were terms.
    const int earlier = !writes() ? 0 : order.reverse ? pieces_ - 1 - piece_ : piece_;
    const auto spot_of = [&](int i) {
      return spot(order.reverse ? own_.end - 1 - (i - earlier) : own_.begin + (i - earlier));
    };
    const Scanned<State> scanned = scan_together<State>(
        block_, earlier + own_length(),
        [&](int i) {
          return i < earlier ? kept<State>(step, order.reverse ? pieces_ - 1 - i : i)
                             : State(term(spot_of(i)));
        },
        [&](int i, const State& before, const State& through) {
          if (!writes() || i < earlier) return false;
          emit(spot_of(i), !order.exclusive ? through : i == 0 ? empty : before);
          return depends_on_order(through);
        });
    keep(step, scanned.all);
    if (scanned.is_flagged) scan_alone(order, empty, term, emit);
  }

  /// Calls `f()` once for the line.
  template <class F>
  TG_DEVICE void once(const F& f) const {
    if (writes() && is_first()) block_.once(f);
  }

  /// Calls `f(spot)` at each position. A position gets the same lane in all lines of one length.
  template <class F>
  TG_DEVICE void each(const F& f) const {
    if (writes()) each_in(own_, f);
  }

  /// Stores `f(spot)` in an array of rows, and 0 for the rows in no group.
  template <class T, class F>
  TG_DEVICE void fill(const Stored<T>& y, const F& f) const {
    each([&](Spot at) { y.store(at.element, T(f(at))); });
    clear_gaps(y);
  }

  /// Each group takes the rows in none that come before it, and the last one those after it too.
  template <class T>
  TG_DEVICE void clear_gaps(const Stored<T>& y) const {
    if (lines_.bounds == nullptr || !writes() || !is_first()) return;
    const auto zero = [&](Spot at) { y.store(at.element, T(0)); };
    each_in({group_ > 0 ? lines_.range_of(group_ - 1).end : 0, all_.begin}, zero);
    if (group_ + 1 == lines_.groups) each_in({all_.end, lines_.rows}, zero);
  }

 private:
  TG_DEVICE bool is_cut() const { return stage_.states != nullptr; }
  TG_DEVICE bool writes() const { return stage_.number == stage_.last; }
  TG_DEVICE int own_length() const { return static_cast<int>(own_.length()); }

  TG_DEVICE Spot spot(int64_t position) const {
    const int64_t row = lines_.row_at(position);
    return {(cell_.slab * lines_.rows + row) * lines_.columns + cell_.column, index(), row,
            cell_.column};
  }

  template <class State>
  TG_DEVICE static bool depends_on_order(const State& state) {
    if constexpr (requires { state.depends_on_order(); }) {
      return state.depends_on_order();
    } else {
      return false;
    }
  }

  // On one lane, and from the start of the line, since the earlier pieces' states are no better.
  template <class State, class Term, class Emit>
  TG_DEVICE void scan_alone(Order order, const State& empty, const Term& term,
                            const Emit& emit) const {
    const int64_t count = order.reverse ? all_.end - own_.begin : own_.end - all_.begin;
    block_.phase([&](int lane) {
      State state = empty;
      for (int64_t i = 0; lane == 0 && i < count; ++i) {
        const Spot at = spot(order.reverse ? all_.end - 1 - i : all_.begin + i);
        const State before = state;
        const State own = term(at);
        state = i == 0 ? own : before.then(own);
        if (i >= count - own_.length()) emit(at, order.exclusive ? before : state);
      }
    });
  }

  template <class F>
  TG_DEVICE void each_in(Range range, const F& f) const {
    block_.phase([&](int lane) {
      for (int64_t at = range.begin + lane; at < range.end; at += block_.lanes) f(spot(at));
    });
  }

  template <class State>
  TG_DEVICE State& kept(int step, int piece) const {
    const int64_t cut =
        (step * lines_.batch + cell_.slab) * sharing_.cuts + cell_.middle - piece_ + piece;
    return *reinterpret_cast<State*>(stage_.states +
                                     (cut * lines_.columns + cell_.column) * stage_.state_bytes);
  }

  template <class State>
  TG_DEVICE void keep(int step, const State& state) const {
    if (is_cut() && step == stage_.number) block_.once([&] { kept<State>(step, piece_) = state; });
  }

  const Block& block_;
  const Sharing& sharing_;
  const Lines& lines_;
  Cell cell_;
  int64_t group_ = 0;
  Range all_{0, 0};
  Range own_{0, 0};
  int piece_ = 0;
  int pieces_ = 1;
  Stage stage_{0, 0, nullptr, 0};
  int steps_ = 0;
};

/// What a program writes: something for each position, or only through `Line::once`.
enum class Writes : std::uint8_t { kRows, kOnce };

template <class Program>
struct LineKernel {
  TG_DEVICE void operator()(const Block& block) const {
    const bool is_piece = block.index < pieces;
    if (!is_piece && block.stage > 0) return;
    Line line = is_piece
                    ? Line(block, sharing, block.index, {block.stage, steps, states, state_bytes})
                    : Line(block, sharing, block.index - pieces);
    const bool is_idle = writes == Writes::kOnce && block.stage == steps && !line.is_first();
    if (is_piece == (line.length() > sharing.piece_length) && !is_idle) program(line);
  }

  Sharing sharing;
  int64_t pieces;
  int steps;
  std::byte* states;
  int state_bytes;
  Writes writes;
  Program program;
};

/// Calls `program(line)` for each line. It takes `steps` folds and scans, whatever its values, and
/// their states are among `States`.
template <class... States, class Program>
void for_each_line(const Lines& lines, int steps, Writes writes, const Program& program) {
  constexpr int kStateBytes = static_cast<int>(std::max({sizeof(States)...}));
  static_assert(kStateBytes % std::max({alignof(States)...}) == 0);
  const Sharing sharing(lines);
  const int64_t pieces = lines.batch * sharing.cuts * lines.columns;
  const Temporary<std::byte> states(steps * pieces * kStateBytes);
  launch_blocks(
      {pieces + sharing.whole_lines, sharing.lanes, sharing.lanes * kStateBytes,
       pieces > 0 ? steps + 1 : 1},
      LineKernel<Program>{sharing, pieces, steps, states.get(), kStateBytes, writes, program});
}

template <class State, class Term, class Finish>
struct FoldLine {
  TG_DEVICE void operator()(Line& line) const {
    const State state = line.fold(empty, term);
    line.once([&] { finish(line.index(), line.length(), state); });
  }

  State empty;
  Term term;
  Finish finish;
};

/// Calls `finish(line, length, state)` with the fold of each line's terms, or with `empty`.
template <class State, class Term, class Finish>
void fold_lines(const Lines& lines, State empty, Term term, Finish finish) {
  for_each_line<State>(lines, 1, Writes::kOnce, FoldLine<State, Term, Finish>{empty, term, finish});
}

}  // namespace twingrad::detail::gpu
