// Convolutions as modules, with PyTorch's names, shapes and initial values. They start in float32.
#pragma once

#include <cstdint>

#include "twingrad/composite/grids/convolution.h"
#include "twingrad/train/module.h"

namespace twingrad {

struct ConvModuleOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims dilation = 1;
  std::int64_t groups = 1;
  bool same_padding = false;
  bool bias = true;
};

struct ConvTransposeModuleOptions {
  Dims stride = 1;
  Dims padding = 0;
  Dims output_padding = 0;
  std::int64_t groups = 1;
  Dims dilation = 1;
  bool bias = true;
};

template <int GridDims>
struct Conv : Module {
  Conv(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
       const ConvModuleOptions& settings = {});

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;  ///< [out, in / groups, kernel...]
  Tensor bias;    ///< [out], or undefined.
  ConvOptions options;
};

template <int GridDims>
struct ConvTranspose : Module {
  ConvTranspose(std::int64_t in_channels, std::int64_t out_channels, const Dims& kernel_size,
                const ConvTransposeModuleOptions& settings = {});

  Tensor operator()(const Tensor& x) const;
  void list(Members& members) override;

  Tensor weight;  ///< [in, out / groups, kernel...]
  Tensor bias;
  ConvTransposeOptions options;
};

using Conv1d = Conv<1>;
using Conv2d = Conv<2>;
using Conv3d = Conv<3>;
using ConvTranspose1d = ConvTranspose<1>;
using ConvTranspose2d = ConvTranspose<2>;
using ConvTranspose3d = ConvTranspose<3>;

}  // namespace twingrad
