// Many functions fall apart into independent blocks, as when each row of the output depends on one
// row of the input. One move of all the elements then tests each block on its own, against the
// rounding of that block's outputs alone.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/verify/segment.h"

namespace twingrad::detail {

/// By default, everything is in one block.
struct Blocks {
  static constexpr std::int64_t kNone = -1;

  std::size_t of_number(std::size_t i) const { return count == 1 ? 0 : numbers[i - first_number]; }
  /// `kNone` for an output that did not move.
  std::int64_t of_output(std::size_t j) const { return count == 1 ? 0 : outputs[j]; }

  std::size_t count = 1;
  std::size_t first_number = 0;
  std::vector<std::int64_t> numbers{};
  std::vector<std::int64_t> outputs{};
};

/// `at(is_ahead)` gives the outputs with each element e of the variable moved ahead if
/// `is_ahead(e)`, and otherwise back. It is called about log₂(elements) times.
///
/// A dependence that these moves do not show is missed. So a block that seems wrong must be tested
/// again alone.
using OutputsAfterMove = absl::FunctionRef<Numbers(absl::FunctionRef<bool(std::size_t)>)>;
Blocks find_blocks(const Segment& variable, std::size_t outputs, OutputsAfterMove at);

}  // namespace twingrad::detail
