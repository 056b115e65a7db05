#pragma once

#include <cstdint>

#include <forward_list>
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
  /// The same for `adjoint(gradient, index)`, as from n lookups in one table.
  void add_indexed(std::int32_t slot, Tensor&& gradient, const Tensor& index, const Op& adjoint,
                   const Attrs& placement);
  /// Empties the slot. Undefined means zero.
  Tensor take(std::int32_t slot);

 private:
  /// What waits for one call of `op`.
  struct Pieces {
    const Op* op;
    Attrs placement;
    std::vector<Tensor> gradients{};
    std::vector<Tensor> indices{};
    std::int64_t elements = 0;
  };
  struct Slot {
    Tensor sum;
    std::forward_list<Pieces> waiting;
  };

  Pieces& pieces_for(std::int32_t slot, const Op& op, const Attrs& placement);
  void add_piece(std::int32_t slot, Pieces& pieces, Tensor&& gradient);
  void join(std::int32_t slot, Pieces& pieces);

  PooledVector<Slot> slots_;
};

}  // namespace twingrad::detail
