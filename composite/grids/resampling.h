// Reading a floating [samples, channels, grid...] between its points.
#pragma once

#include <vector>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

enum class Interpolation {
  /// For `interpolate`, the point at or before the position. `kNearestExact` takes the nearest.
  kNearest,
  kNearestExact,
  /// Along each dim of the grid, and so bilinear or trilinear.
  kLinear,
  /// Keys' cubic convolution, with a = -0.75.
  kCubic,
  /// The mean of the points that an output cell touches.
  kArea,
};

/// Give a size or a scale factor: one number, or one for each dim of the grid.
struct InterpolateOptions {
  Dims size{};
  std::vector<double> scale_factor{};
  Interpolation mode = Interpolation::kNearest;
  /// Whether the grids' ends are their outermost points, rather than the edges of those cells.
  bool align_corners = false;
  /// Takes positions from the rounded size, and not from the scale factor itself.
  bool recompute_scale_factor = false;
};

/// What lies outside the grid.
enum class GridPadding { kZeros, kBorder, kReflection };

struct GridSampleOptions {
  /// `kLinear`, `kNearest` or `kCubic`.
  Interpolation mode = Interpolation::kLinear;
  GridPadding padding_mode = GridPadding::kZeros;
  bool align_corners = false;
};

/// On a grid of another size.
Tensor interpolate(const Tensor& x, const InterpolateOptions& options);
/// At the points of a `grid` of [samples, any grid..., coordinates], which gets a gradient too.
/// Coordinates run from -1 to 1, and the first is that along the last dim of `x`.
Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options = {});

}  // namespace twingrad
