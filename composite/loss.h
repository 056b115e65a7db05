#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

/// `kBatchMean` is the sum over the size of dim 0.
enum class Reduction { kMean, kSum, kNone, kBatchMean };

struct MseOptions {
  Reduction reduction = Reduction::kMean;
};

using L1Options = MseOptions;

struct HuberOptions {
  Reduction reduction = Reduction::kMean;
  /// The error at which the loss turns from half its square to a line.
  double delta = 1;
};

struct KlDivOptions {
  Reduction reduction = Reduction::kMean;
  /// Whether the target holds logarithms, as the input does.
  bool log_target = false;
};

struct CrossEntropyOptions {
  /// One for each class. A mean then divides by the total weight of the labels.
  Tensor weight{};
  /// A label that marks rows to leave out. Any other label outside [0, classes) is an error.
  std::optional<std::int64_t> ignore_index{};
  Reduction reduction = Reduction::kMean;
  double label_smoothing = 0;
};

/// As for `cross_entropy`.
struct NllOptions {
  Tensor weight{};
  std::optional<std::int64_t> ignore_index{};
  Reduction reduction = Reduction::kMean;
};

struct BinaryCrossEntropyOptions {
  Tensor weight{};
  Reduction reduction = Reduction::kMean;
  /// Multiplies the loss of the positive class.
  Tensor pos_weight{};
};

/// One shape may broadcast to the other. [n, 1] against [n], where both would grow, is refused.
Tensor mse_loss(const Tensor& input, const Tensor& target, const MseOptions& options = {});
Tensor l1_loss(const Tensor& input, const Tensor& target, const L1Options& options = {});
Tensor huber_loss(const Tensor& input, const Tensor& target, const HuberOptions& options = {});
/// target (log target - input), for an input of log-probabilities. It is 0 where the target is.
Tensor kl_div(const Tensor& input, const Tensor& target, const KlDivOptions& options = {});

/// `input` holds logits of [classes], [rows, classes] or [rows, classes, ...]. `target` holds
/// integer labels, without the class dim, or probabilities in the shape of `input`.
Tensor cross_entropy(const Tensor& input, const Tensor& target,
                     const CrossEntropyOptions& options = {});
/// The same for log-probabilities and labels.
Tensor nll_loss(const Tensor& input, const Tensor& target, const NllOptions& options = {});

Tensor binary_cross_entropy_with_logits(const Tensor& input, const Tensor& target,
                                        const BinaryCrossEntropyOptions& options = {});
/// For probabilities. A logarithm counts as -100 at the least, and an input outside [0, 1] gives
/// NaN.
Tensor binary_cross_entropy(const Tensor& input, const Tensor& target,
                            const BinaryCrossEntropyOptions& options = {});

}  // namespace twingrad
