// A batching rule computes an op for many samples at once. Mapped inputs and all outputs have the
// batch as their first dim. Elementwise ops need no rule, and most others take one of those below.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// What a batching rule sees. A rule that returns no tensors leaves the op to its composite or to a
/// loop.
struct BatchCall {
  /// The rank that input i has in one sample.
  std::int64_t sample_rank(std::size_t i) const { return inputs[i].dim() - (is_mapped[i] ? 1 : 0); }
  /// Input i with a batch dim, if it had none. A number or an absent input stays.
  Tensor lifted(std::size_t i) const;
  /// A mapped input with dims of size 1 after the batch, so that it broadcasts as a sample of
  /// `rank` dims would. Any other input stays.
  Tensor aligned(std::size_t i, std::int64_t rank) const;
  /// With the batch in front of `shape`, and every dim one further.
  Attrs shifted_attrs() const;
  bool maps_only_first(std::size_t count) const;

  const Op& op;
  const Attrs& attrs;
  std::int64_t size;
  Tensors inputs{};
  SmallVector<bool, 3> is_mapped{};
  /// For an op that renews its payload: whether a derivative of this call is among the later ops.
  bool has_derivative = false;
};

/// Whether `vmap` may run the op once for each sample.
bool may_loop(const Op& op);
/// Whether its composite may stand in for it under `vmap`. An op's own backward rule is more
/// careful at singular points than its composite's would be, unless it is a mere product.
bool may_compose(const Op& op, bool is_recorded);

/// For an op that treats one more dim in front of all its inputs as a batch.
Tensors batch_in_front(const BatchCall& b);
/// The same for an op that works along dims, and so would mistake the batch for the dim that a 0-d
/// input lacks.
Tensors batch_along(const BatchCall& b);
/// The same for an op whose other inputs, after the first `count`, the samples must share.
Tensors batch_first_inputs(const BatchCall& b, std::size_t count);

template <std::size_t Count>
Tensors batch_first(const BatchCall& b) {
  return batch_first_inputs(b, Count);
}

}  // namespace twingrad::detail
