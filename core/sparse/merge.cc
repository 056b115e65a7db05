#include "twingrad/core/sparse/merge.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// A walk through two sorted lists at once, cut into pieces of equally many entries for the threads.
// A first walk counts the common entries, so that each piece knows where its results go.
class Merge {
 public:
  static constexpr int64_t kNone = -1;

  Merge(const SparsePattern& a, const SparsePattern& b)
      : a_(Pattern::of(a).coordinates()), b_(Pattern::of(b).coordinates()) {
    for (int64_t done = 0; done < a_.count() + b_.count(); done += kEntriesPerPiece) {
      cuts_.push_back(cut_after(done));
    }
    cuts_.push_back({a_.count(), b_.count()});
    std::vector<int64_t> counts(cuts_.size());
    each_piece([&](int64_t piece) { counts[piece] = walk(piece, [](auto... /*entry*/) {}); });
    std::exclusive_scan(counts.begin(), counts.end(), counts.begin(), int64_t{0});
    for (std::size_t piece = 0; piece < cuts_.size(); ++piece) cuts_[piece].common = counts[piece];
  }

  int64_t common_count() const { return cuts_.back().common; }

  /// Calls `visit(i, j, in_union, in_intersection)` for each entry of the union. It is entry i of
  /// the first list and entry j of the second, one of which may be `kNone`.
  template <class Visit>
  void for_each(const Visit& visit) const {
    each_piece([&](int64_t piece) { walk(piece, visit); });
  }

 private:
  static constexpr int64_t kEntriesPerPiece = 1 << 14;

  struct Cut {
    int64_t i;
    int64_t j;
    int64_t common = 0;
  };

  // After the `done` smallest entries, or one more if that would part two equal ones.
  Cut cut_after(int64_t done) const {
    int64_t i = std::max<int64_t>(done - b_.count(), 0);
    for (int64_t high = std::min(done, a_.count()); i < high;) {
      const int64_t middle = std::midpoint(i, high);
      if (std::is_lteq(a_.compare(middle, b_, done - middle - 1))) {
        i = middle + 1;
      } else {
        high = middle;
      }
    }
    const int64_t j = done - i;
    const bool parts = i > 0 && j < b_.count() && std::is_eq(a_.compare(i - 1, b_, j));
    return {i, parts ? j + 1 : j};
  }

  template <class Task>
  void each_piece(const Task& task) const {
    parallel_for(std::ssize(cuts_) - 1, 16 * kEntriesPerPiece, [&](int64_t first, int64_t last) {
      for (int64_t piece = first; piece < last; ++piece) task(piece);
    });
  }

  // Returns the number of common entries in the piece.
  template <class Visit>
  int64_t walk(int64_t piece, const Visit& visit) const {
    auto [i, j, common] = cuts_[piece];
    const Cut& end = cuts_[piece + 1];
    while (i < end.i || j < end.j) {
      const bool from_a = i < end.i && (j == end.j || std::is_lteq(a_.compare(i, b_, j)));
      const bool from_b = j < end.j && (!from_a || std::is_eq(a_.compare(i, b_, j)));
      visit(from_a ? i : kNone, from_b ? j : kNone, i + j - common, common);
      i += from_a;
      j += from_b;
      common += from_a && from_b;
    }
    return common - cuts_[piece].common;
  }

  Coordinates a_;
  Coordinates b_;
  std::vector<Cut> cuts_;
};

// Writes the coordinates of `part` to their positions in `whole`.
void spread(const SparsePattern& part, const Array& positions, const Array& whole) {
  const Coordinates coordinates = Pattern::of(part).coordinates();
  const int64_t* const at = indices_in(positions);
  for (int64_t d = 0; d < whole.shape()[0]; ++d) {
    int64_t* const line = indices_in(whole) + d * whole.shape()[1];
    for (int64_t i = 0; i < coordinates.count(); ++i) line[at[i]] = coordinates.along(d)[i];
  }
}

}  // namespace

Union::Union(const SparsePattern& a, const SparsePattern& b)
    : of_a(index_array({a.nnz()})), of_b(index_array({b.nnz()})) {
  const Merge merge(a, b);
  merge.for_each([to_a = indices_in(of_a), to_b = indices_in(of_b)](
                     int64_t i, int64_t j, int64_t position, int64_t /*common*/) {
    if (i != Merge::kNone) to_a[i] = position;
    if (j != Merge::kNone) to_b[j] = position;
  });
  const int64_t count = a.nnz() + b.nnz() - merge.common_count();
  if (count == a.nnz() || count == b.nnz()) {
    pattern = count == a.nnz() ? a : b;
    return;
  }
  const Array coordinates = index_array({rank(a.shape()), count});
  spread(a, of_a, coordinates);
  spread(b, of_b, coordinates);
  pattern = Pattern::make(a.shape(), coordinates);
}

Intersection::Intersection(const SparsePattern& a, const SparsePattern& b) {
  const Merge merge(a, b);
  in_a = index_array({merge.common_count()});
  in_b = index_array({merge.common_count()});
  merge.for_each([from_a = indices_in(in_a), from_b = indices_in(in_b)](
                     int64_t i, int64_t j, int64_t /*position*/, int64_t common) {
    if (i == Merge::kNone || j == Merge::kNone) return;
    from_a[common] = i;
    from_b[common] = j;
  });
}

SparsePattern part_of(const SparsePattern& pattern, const Array& positions) {
  if (positions.numel() == pattern.nnz()) return pattern;
  const Coordinates all = Pattern::of(pattern).coordinates();
  return Pattern::make(pattern.shape(), all.of_entries(indices_in(positions), positions.numel()));
}

}  // namespace twingrad::detail
