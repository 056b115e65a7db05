// The mean or the largest element of each window of a grid. The input is [samples, channels,
// grid...], or the same without samples. A size or an option is one number, or one for each dim of
// the grid.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/composite/order.h"

namespace twingrad {

struct AvgPoolOptions {
  /// By default, the window's size.
  Dims stride{};
  /// At both ends, and at most half a window.
  Dims padding = 0;
  /// Keeps a last window that reaches beyond the padding.
  bool ceil_mode = false;
  bool count_include_pad = true;
  /// Divides each sum in place of its count.
  std::optional<std::int64_t> divisor_override{};
};

struct MaxPoolOptions {
  Dims stride{};
  Dims padding = 0;
  Dims dilation = 1;
  bool ceil_mode = false;
};

Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});
Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options = {});

/// The first of tied elements wins, and so does the first NaN.
Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options = {});
/// The same for a grid of `grid_dims` dims, with each winner's position in the flattened grid.
ValuesAndIndices max_pool_with_indices(const Tensor& x, std::int64_t grid_dims,
                                       const Dims& kernel_size, const MaxPoolOptions& options = {});

}  // namespace twingrad
