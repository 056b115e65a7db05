#include "twingrad/core/sparse/matrix.h"

#include <algorithm>
#include <vector>

#include "twingrad/core/containers/integer_map.h"
#include "twingrad/core/runtime/parallel.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

constexpr int64_t kEntriesPerPiece = 1 << 10;

struct Entries {
  std::vector<int64_t> rows;
  std::vector<int64_t> columns;
};

// Of the product, for the rows of `a` that start at entries `first` to `last - 1`.
Entries product_entries(const RowFinder& a, const RowFinder& b, int64_t first, int64_t last) {
  Entries found;
  IntegerMap<bool> reached;
  int64_t previous_count = 0;
  for (int64_t start = a.next_start(first); start < last; start = a.next_start(start + 1)) {
    const int64_t end = a.next_start(start + 1);
    const int64_t earlier = std::ssize(found.columns);
    // Neighbouring rows tend to be as full as each other.
    reached.reset(previous_count);
    for (int64_t i = start; i < end; ++i) {
      const RowFinder::Range row = b[a.column_of(i)];
      for (int64_t j = row.begin; j < row.end; ++j) {
        if (reached.emplace(b.column_of(j)).second) found.columns.push_back(b.column_of(j));
      }
    }
    previous_count = std::ssize(found.columns) - earlier;
    std::sort(found.columns.begin() + earlier, found.columns.end());
    found.rows.resize(found.columns.size(), a.row_of(start));
  }
  return found;
}

}  // namespace

int64_t MatrixPattern::row_count() const {
  return checked_numel(sizes_at(pattern.shape(), row_dims));
}

RowFinder::RowFinder(const SparsePattern& pattern)
    : coordinates_(Pattern::of(pattern).coordinates()),
      rows_(Pattern::of(pattern).grouped_by(0)),
      occupied_(index_array({rows_.count()})) {
  for (int64_t k = 0; k < rows_.count(); ++k) indices_in(occupied_)[k] = row_of(rows_.begin(k));
}

RowFinder::Range RowFinder::operator[](int64_t row) const {
  const int64_t* const first = indices_in(occupied_);
  const int64_t count = rows_.count();
  const int64_t k =
      count == coordinates_.shape()[0] ? row : std::lower_bound(first, first + count, row) - first;
  return k < count && first[k] == row ? Range{rows_.begin(k), rows_.end(k)} : Range{};
}

int64_t RowFinder::next_start(int64_t entry) const {
  return entry == 0 ? 0 : rows_.end(indices_in(rows_.keys)[entry - 1]);
}

ProductPatterns ProductPatterns::of(const SparsePattern& a, const SparsePattern& b) {
  const RowFinder left(a);
  const RowFinder right(b);
  std::vector<Entries> pieces(ceil_div(a.nnz(), kEntriesPerPiece));
  parallel_for(std::ssize(pieces), 256 * kEntriesPerPiece, [&](int64_t first, int64_t last) {
    for (int64_t k = first; k < last; ++k) {
      pieces[k] = product_entries(left, right, k * kEntriesPerPiece,
                                  std::min((k + 1) * kEntriesPerPiece, a.nnz()));
    }
  });
  int64_t count = 0;
  for (const Entries& piece : pieces) count += std::ssize(piece.rows);
  const Array coordinates = index_array({2, count});
  int64_t* to = indices_in(coordinates);
  for (const Entries& piece : pieces) {
    std::copy(piece.columns.begin(), piece.columns.end(), to + count);
    to = std::copy(piece.rows.begin(), piece.rows.end(), to);
  }
  return {a, b, Pattern::make({a.shape()[0], b.shape()[1]}, coordinates)};
}

}  // namespace twingrad::detail
