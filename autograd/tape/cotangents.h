#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "twingrad/autograd/tensor_impl.h"
#include "twingrad/core/containers/pooled_vector.h"

namespace twingrad::detail {

/// The running sums of one sweep: a slot for each output of each node. An empty slot is zero.
class Cotangents {
 public:
  explicit Cotangents(std::size_t slots) : slots_(slots) {}

  void add(std::int32_t slot, Tensor&& gradient);
  /// Windows wait to be joined in one op, so that n slices of a tensor cost O(n), not O(n²).
  void add_window(std::int32_t slot, Tensor&& gradient, const Window& window, const Shape& whole);
  /// Empties the slot. Undefined means zero.
  Tensor take(std::int32_t slot);

 private:
  struct Pieces {
    std::vector<Tensor> gradients;
    Attrs placement;
    std::int64_t elements = 0;
  };
  struct Slot {
    Tensor sum;
    std::unique_ptr<Pieces> pieces;
  };

  void join_pieces(std::int32_t slot);

  PooledVector<Slot> slots_;
};

}  // namespace twingrad::detail
