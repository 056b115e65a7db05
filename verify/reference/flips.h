// A mask, such as that of `relu`, flips if rounding moves a value across its threshold. The
// gradient then jumps by far more than any tolerance, though nothing is wrong.
#pragma once

#include <vector>

#include "twingrad/autograd/observe/rounding.h"

namespace twingrad::detail {

struct FlipSearch {
  const Numbers& reference;
  const Numbers& values;
  absl::FunctionRef<double(std::size_t)> tolerance;
  Rerun rerun;
  DType precision;
  /// As in `Noise`.
  bool is_fused;
};

/// Takes from the sorted `outliers` those whose error a jump explains, and returns them sorted.
std::vector<std::size_t> take_flipped(const FlipSearch& search, std::vector<std::size_t>& outliers);

}  // namespace twingrad::detail
