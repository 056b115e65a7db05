#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class Reduction { kMean, kSum, kNone };

struct MseOptions {
  Reduction reduction = Reduction::kMean;
};

struct CrossEntropyOptions {
  /// One for each class. A mean then divides by the total weight of the labels.
  Tensor weight{};
  /// A label that marks rows to leave out. Any other label outside [0, classes) is an error.
  std::optional<std::int64_t> ignore_index{};
  Reduction reduction = Reduction::kMean;
  double label_smoothing = 0;
};

struct BinaryCrossEntropyOptions {
  Tensor weight{};
  Reduction reduction = Reduction::kMean;
  /// Multiplies the loss of the positive class.
  Tensor pos_weight{};
};

/// One shape may broadcast to the other. [n, 1] against [n], where both would grow, is refused.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseOptions& options = {});

/// `input` holds logits of [classes], [rows, classes] or [rows, classes, ...]. `target` holds
/// integer labels, without the class dim, or probabilities in the shape of `input`.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});

}  // namespace twingrad
