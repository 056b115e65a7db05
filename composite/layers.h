// The normalizing layers, attention and dropout.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/sparse_tensor.h"

namespace twingrad {

struct LayerNormOptions {
  double eps = 1e-5;
};

struct RmsNormOptions {
  /// By default, the gap between 1 and the next number that the op computes in.
  std::optional<double> eps{};
};

using GroupNormOptions = LayerNormOptions;

struct BatchNormOptions {
  /// Whether to use the statistics of the input, and move the running ones towards them.
  bool training = false;
  double momentum = 0.1;
  double eps = 1e-5;
};

struct InstanceNormOptions {
  /// As `training` is for `batch_norm`.
  bool use_input_stats = true;
  double momentum = 0.1;
  double eps = 1e-5;
};

struct AttentionOptions {
  /// Added to the scores, to which it broadcasts. A bool mask is 0 where true, and else -inf.
  Tensor attn_mask{};
  double dropout_p = 0;
  /// Query i sees only the keys up to i.
  bool is_causal = false;
  /// By default, 1 / √width.
  std::optional<double> scale{};
  /// Lets each head of the keys and values, along dim -3, serve several of the queries' in a row.
  bool enable_gqa = false;
};

struct SparseAttentionOptions {
  std::optional<double> scale{};
};

struct DropoutOptions {
  double p = 0.5;
  bool training = true;
};

/// (x - mean) / sqrt(variance + eps) * weight + bias over the last dims of `x`, which must be
/// `normalized_shape`. The weight and bias are optional, and have that shape.
Tensor layer_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                  const Tensor& bias = {}, const LayerNormOptions& options = {});
/// x / sqrt(mean(x²) + eps) * weight, in the same way.
Tensor rms_norm(const Tensor& x, const Shape& normalized_shape, const Tensor& weight = {},
                const RmsNormOptions& options = {});

// These take [samples, channels, ...], and optional vectors with an element for each channel.

/// Standardizes each group of channels in each sample.
Tensor group_norm(const Tensor& x, std::int64_t num_groups, const Tensor& weight = {},
                  const Tensor& bias = {}, const GroupNormOptions& options = {});
/// Standardizes each channel over all samples. In training, the running statistics are optional,
/// and are written in place.
Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight = {}, const Tensor& bias = {},
                  const BatchNormOptions& options = {});
/// The same for each channel of each sample.
Tensor instance_norm(const Tensor& x, const Tensor& running_mean = {},
                     const Tensor& running_var = {}, const Tensor& weight = {},
                     const Tensor& bias = {}, const InstanceNormOptions& options = {});

/// softmax(scale query keyᵀ + mask) value, for [..., queries, width], [..., keys, width] and
/// [..., keys, any]. A query that sees no key gives zeros. The value and its gradient hold the
/// scores of only a few queries at a time, unless there is dropout or the mask needs a gradient.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const AttentionOptions& options = {});
/// The same at the entries of a sparse mask alone; an unstored one counts as -inf. A 2-D mask
/// serves every head.
Tensor scaled_dot_product_attention(const Tensor& query, const Tensor& key, const Tensor& value,
                                    const SparseTensor& attn_mask,
                                    const SparseAttentionOptions& options = {});

/// In training, zeroes each element with probability p and divides the others by 1 - p.
Tensor dropout(const Tensor& x, const DropoutOptions& options = {});

}  // namespace twingrad
