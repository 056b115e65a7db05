#include "twingrad/kernels/cpu/elementwise/tiling.h"

#include <algorithm>

#include "twingrad/core/shape_rules.h"

namespace twingrad::detail::cpu {

Tiling::Tiling(const Shape& shape, Arrays arrays, std::int64_t elements_per_tile)
    : arrays_(arrays), dims_(merged_dims(shape, arrays)) {
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return;
  if (dims_.size() < 2) dims_.resize(2);

  tile_columns_ = std::min(dims_[0].size, elements_per_tile);
  tile_rows_ = elements_per_tile / tile_columns_;
  tiles_across_ = ceil_div(dims_[0].size, tile_columns_);
  tiles_down_ = ceil_div(dims_[1].size, tile_rows_);
  tile_count_ = tiles_across_ * tiles_down_;
  for (std::size_t d = 2; d < dims_.size(); ++d) tile_count_ *= dims_[d].size;
}

void Tiling::visit(std::int64_t begin, std::int64_t end,
                   absl::FunctionRef<void(const Tile&)> f) const {
  Tile tile;
  std::int64_t position[kMaxRank];
  for (std::int64_t index = begin; index < end; ++index) {
    position[0] = index % tiles_across_ * tile_columns_;
    position[1] = index / tiles_across_ % tiles_down_ * tile_rows_;
    std::int64_t plane = index / tiles_across_ / tiles_down_;
    for (std::size_t d = 2; d < dims_.size(); ++d) {
      position[d] = plane % dims_[d].size;
      plane /= dims_[d].size;
    }
    tile.columns = std::min(tile_columns_, dims_[0].size - position[0]);
    tile.rows = std::min(tile_rows_, dims_[1].size - position[1]);
    for (std::size_t k = 0; k < arrays_.size(); ++k) {
      if (!arrays_[k].defined()) continue;
      std::int64_t offset = 0;
      for (std::size_t d = 0; d < dims_.size(); ++d) offset += position[d] * dims_[d].strides[k];
      tile.patches[k] = {arrays_[k].bytes() + offset * itemsize(arrays_[k].dtype()),
                         dims_[1].strides[k], dims_[0].strides[k]};
    }
    f(tile);
  }
}

}  // namespace twingrad::detail::cpu
