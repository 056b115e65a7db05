// Groups the columns and rows of a matrix so that few products with vectors give all its entries.
// Columns that share no row can be summed, and still be told apart. A few long rows would keep all
// columns apart, so those are taken from products with the transpose instead.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/core/sparse/pattern.h"

namespace twingrad::detail {

struct Colors {
  static constexpr std::int64_t kNone = -1;

  /// The colour of each column, or of each row.
  std::vector<std::int64_t> of;
  std::int64_t count = 0;
};

/// An entry comes from its row's colour if that has one, and otherwise from its column's. Unless
/// all the rows have a colour, all the columns have one, even the empty ones.
struct Coloring {
  Colors columns;
  Colors rows;
};

/// For a 2-D pattern. With `rows_only`, no column has a colour.
Coloring coloring_of(const Pattern& pattern, bool rows_only);

}  // namespace twingrad::detail
