// The norms of [samples, channels, ...], each of which is layer_norm on other rows.
#include "twingrad/composite/family.h"
#include "twingrad/composite/layers.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The input as [samples, channels, positions].
Tensor by_channel(const Tensor& x) {
  require_dtype(x.dtype(), kFloats);
  if (x.dim() < 2)
    fail(ErrorCode::kShape, "expected [samples, channels, ...], got shape ", x.shape());
  return reshape(widened(x), {x.size(0), x.size(1), extent(x.shape(), 2, x.dim())});
}

// As a column, which broadcasts against `by_channel(x)`.
Tensor per_channel(const char* name, const Tensor& vector, const Tensor& x) {
  if (!vector.defined()) return vector;
  require_like(name, vector, {x.size(1)}, x.dtype());
  return unsqueeze(widened(vector), 1);
}

Tensor with_affine(const Tensor& y, const Tensor& weight, const Tensor& bias, const Tensor& x) {
  const Tensor scaled = weighted(y, per_channel("the weight", weight, x));
  const Tensor shifted = bias.defined() ? scaled + per_channel("the bias", bias, x) : scaled;
  return cast(contiguous(reshape(shifted, x.shape())), x.dtype());
}

Tensor by_running_statistics(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                             double eps) {
  if (!running_mean.defined() || !running_var.defined()) {
    fail(ErrorCode::kInvalidArgument, "outside training, it needs running_mean and running_var");
  }
  if (!(eps >= 0)) fail(ErrorCode::kInvalidArgument, "eps must be 0 or more");
  const Tensor samples = by_channel(x);
  return (samples - per_channel("running_mean", running_mean, x)) /
         sqrt(per_channel("running_var", running_var, x) + eps);
}

// The statistics are taken over the positions and, if it `joins_samples`, over those too.
Tensor with_running_statistics(const Tensor& x, const Tensor& running_mean,
                               const Tensor& running_var, const Tensor& weight, const Tensor& bias,
                               const BatchNormOptions& options, bool joins_samples) {
  if (!options.training)
    return with_affine(by_running_statistics(x, running_mean, running_var, options.eps), weight,
                       bias, x);
  const Tensor samples = by_channel(x);
  const Tensor across = transpose(samples, 0, 1);
  const Tensor rows = joins_samples ? unsqueeze(flatten(across, {1}), 0) : samples;
  if (rows.size(2) == 1) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " has only one value to take each statistic from");
  }
  const Tensor y = layer_norm(rows, {rows.size(2)}, {}, {}, {options.eps});
  Tensor result =
      with_affine(joins_samples ? transpose(reshape(y, across.shape()), 0, 1) : y, weight, bias, x);

  const NoGradGuard no_grad;
  const auto moved = [&](const char* name, const Tensor& running, const auto& statistic) {
    if (!per_channel(name, running, x).defined() || x.numel() == 0) return Tensor();
    return widened(running) * (1 - options.momentum) + mean(statistic(), 0) * options.momentum;
  };
  const Tensor next_mean = moved("running_mean", running_mean, [&] { return mean(rows, 2); });
  const Tensor next_var = moved("running_var", running_var, [&] { return var(rows, 2); });
  if (next_mean.defined()) running_mean.copy_(next_mean);
  if (next_var.defined()) running_var.copy_(next_var);
  return result;
}

template <class Options, Tensor (*Norm)(const Tensor&, const Tensor&, const Tensor&, const Tensor&,
                                        const Tensor&, const Options&)>
Tensor norm_with(const Tensor& x, const MaybeTensor& running_mean, const MaybeTensor& running_var,
                 const MaybeTensor& weight, const MaybeTensor& bias, bool from_input,
                 double momentum, double eps) {
  return Norm(x, running_mean, running_var, weight, bias, {from_input, momentum, eps});
}

}  // namespace

Tensor group_norm(const Tensor& x, int64_t num_groups, const Tensor& weight, const Tensor& bias,
                  const GroupNormOptions& options) {
  const CallScope scope("group_norm");
  const Tensor samples = by_channel(x);
  if (num_groups < 1 || x.size(1) % num_groups != 0) {
    fail(ErrorCode::kShape, "the ", x.size(1), " channels of shape ", x.shape(), " do not make ",
         num_groups, " equal groups");
  }
  const int64_t length = x.size(1) / num_groups * samples.size(2);
  const Tensor y =
      layer_norm(reshape(samples, {x.size(0), num_groups, length}), {length}, {}, {}, options);
  return with_affine(reshape(y, samples.shape()), weight, bias, x);
}

Tensor batch_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                  const Tensor& weight, const Tensor& bias, const BatchNormOptions& options) {
  const CallScope scope("batch_norm");
  return with_running_statistics(x, running_mean, running_var, weight, bias, options, true);
}

Tensor instance_norm(const Tensor& x, const Tensor& running_mean, const Tensor& running_var,
                     const Tensor& weight, const Tensor& bias, const InstanceNormOptions& options) {
  const CallScope scope("instance_norm");
  return with_running_statistics(x, running_mean, running_var, weight, bias,
                                 {options.use_input_stats, options.momentum, options.eps}, false);
}

Ops detail::channel_norm_ops() {
  return {
      {.name = "group_norm",
       .function = {"x, num_groups, weight=None, bias=None, eps=1e-5",
                    bind([](const Tensor& x, int64_t groups, const MaybeTensor& weight,
                            const MaybeTensor& bias,
                            double eps) { return group_norm(x, groups, weight, bias, {eps}); })},
       .dtypes = kFloats},
      {.name = "batch_norm",
       .function = {"x, running_mean, running_var, weight=None, bias=None, training=False, "
                    "momentum=0.1, eps=1e-5",
                    bind<norm_with<BatchNormOptions, batch_norm>>()},
       .dtypes = kFloats},
      {.name = "instance_norm",
       .function = {"x, running_mean=None, running_var=None, weight=None, bias=None, "
                    "use_input_stats=True, momentum=0.1, eps=1e-5",
                    bind<norm_with<InstanceNormOptions, instance_norm>>()},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
