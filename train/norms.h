// The normalizing layers as modules, with PyTorch's names, shapes and initial values. They start in
// float32.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/train/module.h"

namespace twingrad {

struct LayerNormModuleOptions {
  double eps = 1e-5;
  /// Whether there is a weight, and whether there is also a bias.
  bool elementwise_affine = true;
  bool bias = true;
};

struct LayerNorm : Module {
  /// The sizes of the last dims: `16` or `{4, 16}`.
  explicit LayerNorm(const Dims& normalized_shape, const LayerNormModuleOptions& options = {});
  explicit LayerNorm(std::initializer_list<std::int64_t> sizes) : LayerNorm(Dims(sizes)) {}

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;
  Tensor bias;
  Shape shape;
  double eps;
};

struct RMSNormOptions {
  std::optional<double> eps{};
  bool elementwise_affine = true;
};

struct RMSNorm : Module {
  explicit RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options = {});
  explicit RMSNorm(std::initializer_list<std::int64_t> sizes) : RMSNorm(Dims(sizes)) {}

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;
  Shape shape;
  std::optional<double> eps;
};

struct GroupNormModuleOptions {
  double eps = 1e-5;
  /// Whether there are a weight and a bias.
  bool affine = true;
};

struct GroupNorm : Module {
  GroupNorm(std::int64_t num_groups, std::int64_t num_channels,
            const GroupNormModuleOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;
  Tensor bias;
  std::int64_t groups;
  double eps;
};

struct BatchNormModuleOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = true;
  /// Whether it keeps running statistics in training, and uses them in eval mode.
  bool track_running_stats = true;
};

/// For [samples, channels, ...] of any rank.
struct BatchNorm : Module {
  explicit BatchNorm(std::int64_t channels, const BatchNormModuleOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;
  double eps;
  double momentum;
};

struct InstanceNormModuleOptions {
  double eps = 1e-5;
  double momentum = 0.1;
  bool affine = false;
  bool track_running_stats = false;
};

struct InstanceNorm : Module {
  explicit InstanceNorm(std::int64_t channels, const InstanceNormModuleOptions& options = {});

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override { state.list(members); }

  /// It has the same tensors and numbers.
  BatchNorm state;
};

}  // namespace twingrad
