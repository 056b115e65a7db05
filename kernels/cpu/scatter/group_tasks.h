// How the work on groups is cut up. The cuts depend only on the groups' sizes, so results do not
// depend on the threads; and a large group is cut too, so it does not fall to one thread.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/core/array.h"

namespace twingrad::detail::cpu {

/// No more rows than this are folded one after another, which also bounds the rounding error.
inline constexpr std::int64_t kRowsPerPiece = 128;
inline constexpr std::int64_t kRowsPerRun = 1024;

/// Whether sums and softmax take unsorted rows of floats in the order of memory, and so never read
/// the groups' `order`. A narrow row in a random place wastes most of its cache lines, while a
/// table with a row for each group is small.
inline bool takes_in_memory_order(std::int64_t row_bytes, std::int64_t rows, std::int64_t groups) {
  return row_bytes < 128 && groups <= rows / 2;
}

inline bool has_large_groups(const Array& bounds) {
  const auto* const pairs = bounds.data<std::int64_t>();
  for (std::int64_t i = 0; i < bounds.numel(); i += 2) {
    if (pairs[i + 1] - pairs[i] > kRowsPerPiece) return true;
  }
  return false;
}

struct GroupTasks {
  explicit GroupTasks(const Array& bounds_array) : bounds(bounds_array.data<std::int64_t>()) {
    const std::int64_t groups = bounds_array.shape()[0];
    std::int64_t rows = 0;
    for (std::int64_t group = 0; group < groups; ++group) {
      if (is_large(group)) {
        for (std::int64_t at = begin(group); at < end(group); at += kRowsPerPiece) {
          pieces.push_back({group, at});
        }
        first_pieces.push_back(std::ssize(pieces));
      } else {
        rows += end(group) - begin(group) + 1;
      }
      if (rows >= kRowsPerRun || group + 1 == groups) {
        runs.push_back(group + 1);
        rows = 0;
      }
    }
  }

  std::int64_t begin(std::int64_t group) const { return bounds[2 * group]; }
  std::int64_t end(std::int64_t group) const { return bounds[2 * group + 1]; }
  bool is_large(std::int64_t group) const { return end(group) - begin(group) > kRowsPerPiece; }

  struct Piece {
    std::int64_t group;
    std::int64_t begin;
  };

  const std::int64_t* bounds;
  /// Run i is the small groups from `runs[i]` to before `runs[i + 1]`.
  std::vector<std::int64_t> runs{0};
  /// Large group i has the pieces from `first_pieces[i]` to before `first_pieces[i + 1]`.
  std::vector<std::int64_t> first_pieces{0};
  std::vector<Piece> pieces;
};

}  // namespace twingrad::detail::cpu
