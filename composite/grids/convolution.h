// Convolutions of floating or complex tensors, which as in PyTorch do not flip their kernel. The
// input is [samples, channels, grid...], or the same without samples. An option is one number, or
// one for each dim of the grid.
#pragma once

#include <cstdint>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct ConvOptions {
  Dims stride = 1;
  /// Zeros at both ends. For other edges, `pad` the input first.
  Dims padding = 0;
  /// The distance between the kernel's taps.
  Dims dilation = 1;
  /// Splits the input and output channels into groups that do not meet.
  std::int64_t groups = 1;
  /// In place of `padding`: as much as keeps the grid's size. It needs a stride of 1.
  bool same_padding = false;
};

struct ConvTransposeOptions {
  Dims stride = 1;
  Dims padding = 0;
  /// Further positions at the far end, which a stride leaves undecided.
  Dims output_padding = 0;
  std::int64_t groups = 1;
  Dims dilation = 1;
};

/// `weight` is [out channels, in channels / groups, kernel...], and `bias` is [out channels].
Tensor conv1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});
Tensor conv3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
              const ConvOptions& options = {});

/// Their adjoints. `weight` is [in channels, out channels / groups, kernel...].
Tensor conv_transpose1d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& x, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace twingrad
