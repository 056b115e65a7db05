// Walks strided, broadcast arrays together, in small two-dimensional tiles.
#pragma once

#include <cstddef>
#include <cstdint>

#include "absl/functional/function_ref.h"
#include "twingrad/kernels/merged_dims.h"

namespace twingrad::detail::cpu {

/// One array's part of a tile. Strides are in elements.
struct Patch {
  std::byte* data = nullptr;
  std::int64_t row_stride = 0;
  std::int64_t column_stride = 0;
};

struct Tile {
  std::int64_t rows = 0;
  std::int64_t columns = 0;
  Patch patches[kMaxOperands];
};

/// Merges the dims that every array crosses evenly, then cuts the last two into tiles. A tile is
/// part of one long row or several whole short ones, so narrow arrays are not paid for by the row.
class Tiling {
 public:
  /// Each defined array broadcasts to `shape`.
  Tiling(const Shape& shape, Arrays arrays, std::int64_t elements_per_tile);

  std::int64_t tile_count() const { return tile_count_; }
  void visit(std::int64_t begin, std::int64_t end, absl::FunctionRef<void(const Tile&)> f) const;

 private:
  Arrays arrays_;
  MergedDims dims_;  // At least two.
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t tiles_down_ = 0;
  std::int64_t tiles_across_ = 0;
  std::int64_t tile_count_ = 0;
};

}  // namespace twingrad::detail::cpu
