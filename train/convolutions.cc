#include "twingrad/train/convolutions.h"

#include <array>
#include <cmath>
#include <tuple>

#include "twingrad/composite/grids/grid.h"
#include "twingrad/train/init.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The weight and the bias. The weight's dims begin with `first` and `second` / `groups`.
std::pair<Tensor, Tensor> kernel_parameters(int64_t first, int64_t second, int64_t groups,
                                            const Shape& kernel, std::optional<int64_t> biases) {
  if (groups < 1 || first % groups != 0 || second % groups != 0) {
    fail(ErrorCode::kShape, first, " and ", second, " channels do not make ", groups,
         " equal groups");
  }
  const int64_t fan_in = checked_numel(joined({second / groups}, kernel));
  const auto drawn = [bound = fan_in > 0 ? 1 / std::sqrt(fan_in) : 0](const Shape& shape) {
    return uniform_(zeros(shape, {.requires_grad = true}), -bound, bound);
  };
  return {drawn(joined({first, second / groups}, kernel)), biases ? drawn({*biases}) : Tensor()};
}

}  // namespace

template <int GridDims>
Conv<GridDims>::Conv(int64_t in_channels, int64_t out_channels, const Dims& kernel_size,
                     const ConvModuleOptions& settings)
    : options{settings.stride, settings.padding, settings.dilation, settings.groups,
              settings.same_padding} {
  const CallScope scope("Conv");
  std::tie(weight, bias) =
      kernel_parameters(out_channels, in_channels, settings.groups,
                        for_each_dim("kernel_size", kernel_size, GridDims, 1),
                        settings.bias ? MaybeSize(out_channels) : std::nullopt);
}

template <int GridDims>
Tensor Conv<GridDims>::operator()(const Tensor& x) const {
  return std::array{conv1d, conv2d, conv3d}[GridDims - 1](x, weight, bias, options);
}

template <int GridDims>
void Conv<GridDims>::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
}

template <int GridDims>
ConvTranspose<GridDims>::ConvTranspose(int64_t in_channels, int64_t out_channels,
                                       const Dims& kernel_size,
                                       const ConvTransposeModuleOptions& settings)
    : options{settings.stride, settings.padding, settings.output_padding, settings.groups,
              settings.dilation} {
  const CallScope scope("ConvTranspose");
  std::tie(weight, bias) =
      kernel_parameters(in_channels, out_channels, settings.groups,
                        for_each_dim("kernel_size", kernel_size, GridDims, 1),
                        settings.bias ? MaybeSize(out_channels) : std::nullopt);
}

template <int GridDims>
Tensor ConvTranspose<GridDims>::operator()(const Tensor& x) const {
  return std::array{conv_transpose1d, conv_transpose2d, conv_transpose3d}[GridDims - 1](
      x, weight, bias, options);
}

template <int GridDims>
void ConvTranspose<GridDims>::list(Members& members) {
  members("weight", weight);
  members("bias", bias);
}

template struct Conv<1>;
template struct Conv<2>;
template struct Conv<3>;
template struct ConvTranspose<1>;
template struct ConvTranspose<2>;
template struct ConvTranspose<3>;

}  // namespace twingrad
