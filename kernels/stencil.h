// What the ops of a convolution carry in `Attrs::payload`.
#pragma once

#include <cstdint>

#include "twingrad/core/shape.h"

namespace twingrad::detail {

/// Each list has a number for each dim of the grid. Tap k of output position o reads input position
/// o stride + k dilation - padding, or 0 if that lies outside.
struct Stencil {
  Shape input;
  Shape kernel;
  Shape output;
  Shape stride;
  Shape padding;
  Shape dilation;
  std::int64_t groups = 1;
};

}  // namespace twingrad::detail
