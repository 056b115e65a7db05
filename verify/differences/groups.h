// Chooses which numbers a probe moves together.
#pragma once

#include "twingrad/verify/differences/prober.h"

namespace twingrad::detail {

/// Positions of variables that are probed together.
using Part = std::vector<std::size_t>;

/// Whether it has too many numbers for each to be probed nearly alone.
bool is_large(const Segment& variable);

/// Each of the few largest variables alone, and then all the others.
std::vector<Part> parts_of(const Segments& variables);

/// Up to `count` equal shares, from the largest `size` down, so that large elements do not drown
/// small ones.
std::vector<Group> split_by_size(const Group& all, std::size_t count,
                                 absl::FunctionRef<double(std::size_t)> size);

/// Where kernels go wrong: the first and last row, column and element of the part's large
/// variables, and the tail that a vector loop leaves.
std::vector<Group> edges_of(const Part& part, const Segments& variables);

/// The first half of each block's numbers in the group, and the second.
std::pair<Group, Group> halves_of(const Group& group, const Blocks& blocks);

}  // namespace twingrad::detail
