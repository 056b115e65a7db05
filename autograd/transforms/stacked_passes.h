// Many passes over one tape, such as one for each row of a Jacobian, as a few batched ones.
#pragma once

#include <optional>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/op/lists.h"

namespace twingrad::detail {

using NumberedPass = absl::FunctionRef<TensorVector(const Tensor& number)>;

struct PassOptions {
  Device device;
  bool create_graph = false;
  /// The result of which the caller needs only the sum over the passes.
  std::optional<std::size_t> summed{};
};

/// `pass` takes a 0-d int64 number. Gives each of its results for 0 to `count` - 1, stacked along
/// dim 0, or undefined if the result is. `count` is 1 or more.
TensorVector stacked_passes(NumberedPass pass, std::int64_t count, const PassOptions& options);

/// 1 in the elements of `like` whose `labels` equal `number`, and 0 in the others.
Tensor ones_where(const Tensor& labels, const Tensor& number, const Tensor& like);
/// The labels 0, 1, 2, ... for the elements of `x`.
Tensor element_numbers(const Tensor& x);

}  // namespace twingrad::detail
