// Every reduction and scan runs along lines: the columns of the groups of rows in an array of
// [batch, rows, columns]. A dim of a dense array is the case of one group, so dense, scatter,
// segment and sparse ops share their kernels.
//
// A line may be of any length, so no thread takes one whole. Each aligned tile of 16 positions
// within a line is folded first, then each 16 of those tiles, and so on. Any range is then a few
// tiles of each level. The order of all operations follows from the sizes and groups, and so do the
// bits.
#pragma once

#include "twingrad/core/shape_rules.h"
#include "twingrad/kernels/cuda/vocabulary.h"

namespace twingrad::detail::gpu {

/// A position in a line.
struct Spot {
  /// In an array of [batch, rows, columns].
  int64_t element;
  /// Its line's, in an array of [batch, groups, columns].
  int64_t line;
  int64_t row;
};

struct Range {
  int64_t begin;
  int64_t end;
};

struct Lines {
  static Lines along(const Axis& axis) { return {axis.outer, axis.length, axis.inner}; }
  static Lines along_last_dim(const Array& x) { return along(Axis::last(x.shape())); }
  /// The three arrays of autograd/primitives/groups.h.
  static Lines of_groups(const Axis& axis, const Array& keys, const Array& bounds,
                         const Array& order) {
    return {axis.outer,          axis.length,           axis.inner,          bounds.shape()[0],
            data<int64_t>(keys), data<int64_t>(bounds), data<int64_t>(order)};
  }
  /// For an op on groups, whose last input before those has the rows.
  static Lines of_groups(Arrays in) {
    const std::size_t end = in.size();
    return of_groups(Axis(in[end - 4].shape(), 1), in[end - 3], in[end - 2], in[end - 1]);
  }

  int64_t count() const { return batch * groups * columns; }
  Lines reversed(bool turns = true) const {
    Lines lines = *this;
    lines.is_reversed = is_reversed != turns;
    return lines;
  }

  // Positions number the rows so that each group's are a range.

  TG_DEVICE int64_t row_at(int64_t position) const {
    const int64_t sorted = is_reversed ? rows - 1 - position : position;
    return order != nullptr ? order[sorted] : sorted;
  }
  /// `groups` for a row in none.
  TG_DEVICE int64_t group_of(int64_t row) const { return keys != nullptr ? keys[row] : 0; }
  TG_DEVICE Range range_of(int64_t group) const {
    if (bounds == nullptr) return {0, rows};
    const Range range{bounds[2 * group], bounds[2 * group + 1]};
    return is_reversed ? Range{rows - range.end, rows - range.begin} : range;
  }
  TG_DEVICE Spot spot(int64_t slab, int64_t group, int64_t row, int64_t column) const {
    return {(slab * rows + row) * columns + column, (slab * groups + group) * columns + column,
            row};
  }

  int64_t batch;
  int64_t rows;
  int64_t columns;
  int64_t groups = 1;
  const int64_t* keys = nullptr;
  const int64_t* bounds = nullptr;
  const int64_t* order = nullptr;
  bool is_reversed = false;
};

/// The three coordinates of the i-th element of [slabs, middle, columns].
struct Cell {
  TG_DEVICE Cell(int64_t i, int64_t middle_size, int64_t columns)
      : slab(i / columns / middle_size), middle(i / columns % middle_size), column(i % columns) {}

  int64_t slab;
  int64_t middle;
  int64_t column;
};

inline constexpr int kTileBits = 4;
inline constexpr int64_t kTile = 1 << kTileBits;

/// The folded tiles. A `State` has an associative `then(later)`, and `term(spot)` gives one.
template <class State, class Term>
struct Tiles {
  static constexpr int kMostLevels = 15;

  TG_DEVICE State& tile(int level, int64_t slab, int64_t position, int64_t column) const {
    const int shift = level * kTileBits;
    return states[starts[level] +
                  (slab * (lines.rows >> shift) + (position >> shift)) * lines.columns + column];
  }

  /// A range, which is not empty, of one line.
  TG_DEVICE State fold(int64_t slab, int64_t group, int64_t column, Range range) const {
    State state{};
    for (int64_t at = range.begin, size = 0; at < range.end; at += size) {
      int level = 0;
      for (size = 1;
           level < levels && (at & (size * kTile - 1)) == 0 && at + size * kTile <= range.end;
           size *= kTile)
        ++level;
      const State next = level > 0 ? tile(level, slab, at, column)
                                   : State(term(lines.spot(slab, group, lines.row_at(at), column)));
      state = at == range.begin ? next : state.then(next);
    }
    return state;
  }

  /// The kernel that folds the tiles of the next level.
  TG_DEVICE void operator()(int64_t i) const {
    const int shift = (levels + 1) * kTileBits;
    const Cell cell(i, lines.rows >> shift, lines.columns);
    const Range range{cell.middle << shift, (cell.middle + 1) << shift};
    const int64_t group = lines.group_of(lines.row_at(range.begin));
    if (group == lines.groups || group != lines.group_of(lines.row_at(range.end - 1))) return;
    tile(levels + 1, cell.slab, range.begin, cell.column) =
        fold(cell.slab, group, cell.column, range);
  }

  /// Returns the memory, which the caller keeps while it starts the kernels that use these.
  Temporary<State> build() {
    int top = 0;
    while (top < kMostLevels && lines.rows >> (top + 1) * kTileBits > 1) {
      ++top;
      starts[top + 1] = starts[top] + lines.batch * (lines.rows >> top * kTileBits) * lines.columns;
    }
    Temporary<State> memory(starts[top + 1]);
    states = memory.get();
    for (; levels < top; ++levels) launch(starts[levels + 2] - starts[levels + 1], *this);
    return memory;
  }

  Lines lines;
  Term term;
  int levels = 0;
  State* states = nullptr;
  int64_t starts[kMostLevels + 2] = {};
};

template <class State, class Term, class Finish>
struct FoldLines {
  TG_DEVICE void operator()(int64_t line) const {
    const Cell cell(line, tiles.lines.groups, tiles.lines.columns);
    const Range range = tiles.lines.range_of(cell.middle);
    finish(line, range.begin == range.end ? empty
                                          : tiles.fold(cell.slab, cell.middle, cell.column, range));
  }

  Tiles<State, Term> tiles;
  State empty;
  Finish finish;
};

/// Calls `finish(line, state)` with the fold of each line's terms, or with `empty`.
template <class State, class Term, class Finish>
void fold_lines(const Lines& lines, State empty, Term term, Finish finish) {
  Tiles<State, Term> tiles{lines, term};
  const Temporary<State> memory = tiles.build();
  launch(lines.count(), FoldLines<State, Term, Finish>{tiles, empty, finish});
}

template <class State, class Term, class Emit>
struct ScanLines {
  TG_DEVICE void operator()(int64_t i) const {
    const Lines& lines = tiles.lines;
    const Cell cell(i, tile_count, lines.columns);
    const int64_t first = cell.middle * kTile;
    State state = empty;
    for (int64_t at = first; at < first + kTile && at < lines.rows; ++at) {
      const int64_t row = lines.row_at(at);
      const int64_t group = lines.group_of(row);
      if (group == lines.groups) continue;
      const int64_t begin = lines.range_of(group).begin;
      const State before = at == begin   ? empty
                           : at == first ? tiles.fold(cell.slab, group, cell.column, {begin, at})
                                         : state;
      const Spot spot = lines.spot(cell.slab, group, row, cell.column);
      const State own = tiles.term(spot);
      state = at == begin ? own : before.then(own);
      emit(spot, exclusive ? before : state);
    }
  }

  Tiles<State, Term> tiles;
  int64_t tile_count;
  bool exclusive;
  State empty;
  Emit emit;
};

/// Calls `emit(spot, state)` with the fold of the terms up to each position, or with `empty`.
/// `emit` may not write what `term` reads.
template <class State, class Term, class Emit>
void scan_lines(const Lines& lines, bool exclusive, State empty, Term term, Emit emit) {
  Tiles<State, Term> tiles{lines, term};
  const Temporary<State> memory = tiles.build();
  const int64_t tile_count = ceil_div(lines.rows, kTile);
  launch(lines.batch * tile_count * lines.columns,
         ScanLines<State, Term, Emit>{tiles, tile_count, exclusive, empty, emit});
}

template <class T, class F>
struct MapLines {
  TG_DEVICE void operator()(int64_t i) const {
    const Cell cell(i, lines.rows, lines.columns);
    const int64_t group = lines.group_of(cell.middle);
    y[i] =
        group == lines.groups ? T(0) : T(f(lines.spot(cell.slab, group, cell.middle, cell.column)));
  }

  Lines lines;
  T* y;
  F f;
};

/// Fills an array of rows with `f(spot)`, and the rows in no group with 0.
template <class T, class F>
void map_lines(const Lines& lines, T* y, F f) {
  launch(lines.batch * lines.rows * lines.columns, MapLines<T, F>{lines, y, f});
}

/// These make a kernel of `K::run<T>(lines, in, out)`: along the last dim of an input, or on
/// groups.
template <class K, int Input>
struct OnLastDim {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& /*attrs*/) {
    K::template run<T>(Lines::along_last_dim(in[Input]), in, out);
  }
};

template <class K>
struct OnGroups {
  template <class T>
  static void run(Arrays in, Arrays out, const Attrs& /*attrs*/) {
    K::template run<T>(Lines::of_groups(in), in, out);
  }
};

}  // namespace twingrad::detail::gpu
