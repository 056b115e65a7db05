// What the lanes of a block work out together; see launch.h. A `State` has an associative
// `then(later)`, and the block has shared memory for one on each lane. The order of the operations
// follows from the counts alone, and so do the bits. NVRTC gets this as text, so it uses no header.

/// `term(first)`, then every `step`-th term after it, below `count`. It folds runs of a few terms
/// first, so that a long sum drifts less.
template <class State, class Term>
TG_DEVICE State fold_alone(int first, int step, int count, const Term& term) {
  constexpr int kRun = 16;
  State all{};
  for (int begin = first; begin < count; begin += kRun * step) {
    State run{};
    for (int i = begin; i < count && i < begin + kRun * step; i += step) {
      const State next = term(i);
      run = i == begin ? next : run.then(next);
    }
    all = begin == first ? run : all.then(run);
  }
  return all;
}

/// For every lane to see, before a later phase can change it.
template <class State>
TG_DEVICE State published(const Block& block, const State& shared) {
  const State state = shared;
  block.phase([](int /*lane*/) {});
  return state;
}

/// The fold of one or more terms. Adjacent lanes take adjacent terms, so `then` must commute.
template <class State, class Term>
TG_DEVICE State fold_together(const Block& block, int count, const Term& term) {
  State* const states = block.shared<State>();
  const int busy = count < block.lanes ? count : block.lanes;
  block.phase([&](int lane) {
    if (lane < busy) states[lane] = fold_alone<State>(lane, block.lanes, count, term);
  });
  for (int half = block.lanes / 2; half > 0; half /= 2) {
    block.phase([&](int lane) {
      if (lane < half && lane + half < busy) states[lane] = states[lane].then(states[lane + half]);
    });
  }
  return published(block, states[0]);
}

template <class State>
struct Scanned {
  /// The fold of all the terms.
  State all;
  /// Whether any `emit` returned true.
  bool is_flagged;
};

/// Calls `emit(i, before, through)` with the folds of the terms before term i, if there are any,
/// and through it. In each round, a lane takes a run of adjacent terms.
template <class State, class Term, class Emit>
TG_DEVICE Scanned<State> scan_together(const Block& block, int count, const Term& term,
                                       const Emit& emit) {
  constexpr int kRun = 4;
  State* const states = block.shared<State>();
  State carry{};
  bool is_flagged = false;
  for (int first = 0; first < count; first += kRun * block.lanes) {
    const int runs = (count - first + kRun - 1) / kRun;
    const int last = (runs < block.lanes ? runs : block.lanes) - 1;
    block.phase([&](int lane) {
      if (lane >= last) return;
      const int begin = first + kRun * lane;
      const auto run = fold_alone<State>(begin, 1, begin + kRun, term);
      states[lane] = lane == 0 && first > 0 ? carry.then(run) : run;
    });
    // Sklansky's scan: the upper half of each group takes in all of the lower half.
    for (int half = 1; half < last; half *= 2) {
      block.phase([&](int lane) {
        if (lane < last && (lane & half) != 0)
          states[lane] = states[(lane & -half) - 1].then(states[lane]);
      });
    }
    is_flagged |= block.any([&](int lane) {
      if (lane > last) return false;
      bool flags = false;
      State state = lane == 0 ? carry : states[lane - 1];
      const int begin = first + kRun * lane;
      for (int i = begin; i < begin + kRun && i < count; ++i) {
        const State before = state;
        const State own = term(i);
        state = i == 0 ? own : before.then(own);
        flags |= emit(i, before, state);
      }
      if (lane == last) states[last] = state;
      return flags;
    });
    carry = published(block, states[last]);
  }
  return {carry, is_flagged};
}
