#include "twingrad/train/norms.h"

#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/composite/layers.h"
#include "twingrad/core/fail.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

constexpr TensorOptions kTrained{.requires_grad = true};

}  // namespace

LayerNorm::LayerNorm(const Dims& normalized_shape, const LayerNormModuleOptions& options)
    : shape(normalized_shape), eps(options.eps) {
  const CallScope scope("LayerNorm");
  if (options.elementwise_affine) weight = ones(shape, kTrained);
  if (options.elementwise_affine && options.bias) bias = zeros(shape, kTrained);
}

Tensor LayerNorm::operator()(const Tensor& x) const {
  return layer_norm(x, shape, weight, bias, {eps});
}

void LayerNorm::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
}

RMSNorm::RMSNorm(const Dims& normalized_shape, const RMSNormOptions& options)
    : shape(normalized_shape), eps(options.eps) {
  const CallScope scope("RMSNorm");
  if (options.elementwise_affine) weight = ones(shape, kTrained);
}

Tensor RMSNorm::operator()(const Tensor& x) const { return rms_norm(x, shape, weight, {eps}); }

void RMSNorm::list(Members& members) { members("weight", weight); }

GroupNorm::GroupNorm(int64_t num_groups, int64_t num_channels,
                     const GroupNormModuleOptions& options)
    : groups(num_groups), eps(options.eps) {
  const CallScope scope("GroupNorm");
  if (groups < 1 || num_channels % groups != 0) {
    fail(ErrorCode::kShape, num_channels, " channels do not make ", groups, " equal groups");
  }
  if (options.affine) weight = ones({num_channels}, kTrained);
  if (options.affine) bias = zeros({num_channels}, kTrained);
}

Tensor GroupNorm::operator()(const Tensor& x) const {
  return group_norm(x, groups, weight, bias, {eps});
}

void GroupNorm::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
}

BatchNorm::BatchNorm(int64_t channels, const BatchNormModuleOptions& options)
    : eps(options.eps), momentum(options.momentum) {
  const CallScope scope("BatchNorm");
  if (options.affine) weight = ones({channels}, kTrained);
  if (options.affine) bias = zeros({channels}, kTrained);
  if (!options.track_running_stats) return;
  running_mean = zeros({channels});
  running_var = ones({channels});
  num_batches_tracked = zeros({}, {kInt64});
}

Tensor BatchNorm::operator()(const Tensor& x) const {
  Tensor y = batch_norm(x, running_mean, running_var, weight, bias,
                        {is_training() || !running_mean.defined(), momentum, eps});
  if (is_training() && num_batches_tracked.defined()) num_batches_tracked.add_(1);
  return y;
}

void BatchNorm::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
  members.buffer("running_mean", running_mean);
  members.buffer("running_var", running_var);
  members.buffer("num_batches_tracked", num_batches_tracked);
}

InstanceNorm::InstanceNorm(int64_t channels, const InstanceNormModuleOptions& options)
    : state(channels,
            {options.eps, options.momentum, options.affine, options.track_running_stats}) {}

Tensor InstanceNorm::operator()(const Tensor& x) const {
  return instance_norm(x, state.running_mean, state.running_var, state.weight, state.bias,
                       {is_training() || !state.running_mean.defined(), state.momentum, state.eps});
}

}  // namespace twingrad
