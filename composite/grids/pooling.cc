// A window is reduced along one dim of the grid after another.
#include "twingrad/composite/grids/pooling.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/grids/grid.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The windows along one dim.
struct Windows {
  int64_t start(int64_t o) const { return o * stride - padding; }
  // The first tap of window o that is inside the grid, and the end of those.
  int64_t begin(int64_t o) const { return ceil_div(std::max<int64_t>(-start(o), 0), dilation); }
  int64_t end(int64_t o) const { return std::min(kernel, ceil_div(size - start(o), dilation)); }

  // A tap outside the grid reads the nearest one inside again, and has no weight.
  template <class Weight>
  Taps taps(const Weight& weight_of) const {
    Taps all(kernel, count);
    for (int64_t o = 0; o < count; ++o) {
      if (begin(o) >= end(o)) fail(ErrorCode::kShape, "window ", o, " lies wholly in the padding");
      for (int64_t k = 0; k < kernel; ++k) {
        const int64_t inside = std::clamp(k, begin(o), end(o) - 1);
        all.set(k, o, start(o) + inside * dilation, inside == k ? weight_of(o) : 0);
      }
    }
    return all;
  }

  int64_t size;
  int64_t kernel;
  int64_t stride;
  int64_t padding;
  int64_t dilation;
  int64_t count = 0;
};

std::vector<Windows> windows_of(const Tensor& x, int64_t dims, const Dims& kernel_size,
                                const MaxPoolOptions& options) {
  const Shape grid = grid_of(x, dims);
  const Shape kernel = for_each_dim("kernel_size", kernel_size, dims, 1);
  const Shape stride =
      for_each_dim("stride", options.stride.empty() ? kernel_size : options.stride, dims, 1);
  const Shape padding = for_each_dim("padding", options.padding, dims, 0);
  const Shape dilation = for_each_dim("dilation", options.dilation, dims, 1);
  std::vector<Windows> all;
  for (int64_t d = 0; d < dims; ++d) {
    Windows w{grid[d], kernel[d], stride[d], padding[d], dilation[d]};
    const int64_t padded = w.size + 2 * w.padding + (options.ceil_mode ? w.stride - 1 : 0);
    const int64_t span = span_within(padded, w.kernel, w.dilation);
    if (2 * w.padding > span)
      fail(ErrorCode::kInvalidArgument, "the padding ", padding, " is over half of a window");
    w.count = (padded - span) / w.stride + 1;
    if (options.ceil_mode && w.start(w.count - 1) >= w.size) --w.count;
    all.push_back(w);
  }
  return all;
}

Tensor pool(const char* name, int64_t dims, const Tensor& x, const Dims& kernel_size,
            const AvgPoolOptions& options) {
  const CallScope scope(name);
  require_dtype(x.dtype(), kFloats);
  const auto divisor = options.divisor_override;
  if (divisor == 0) fail(ErrorCode::kInvalidArgument, "divisor_override must not be 0");
  Tensor y = widened(x);
  int64_t dim = x.dim() - dims;
  for (const Windows& w :
       windows_of(x, dims, kernel_size, {options.stride, options.padding, 1, options.ceil_mode})) {
    const auto share = [&](int64_t o) {
      const int64_t count = options.count_include_pad
                                ? std::min(w.kernel, w.size + w.padding - w.start(o))
                                : w.end(o) - w.begin(o);
      return divisor ? 1 : 1 / static_cast<double>(count);
    };
    y = w.taps(share).apply(y, dim++);
  }
  return cast(divisor ? y / *divisor : y, x.dtype());
}

// From the last dim to the first, so that the winner is the first in row-major order.
ValuesAndIndices max_pool(const char* name, int64_t dims, const Tensor& x, const Dims& kernel_size,
                          const MaxPoolOptions& options) {
  const CallScope scope(name);
  require_dtype(x.dtype(), kReals);
  const std::vector<Windows> windows = windows_of(x, dims, kernel_size, options);
  const int64_t first = x.dim() - dims;
  const Shape grid = grid_of(x, dims);
  Tensor best = as_constant(x);
  Tensor places = broadcast_to(reshape(positions(checked_numel(grid), x), grid), x.shape());
  for (int64_t dim = x.dim() - 1; dim >= first; --dim) {
    const Taps taps = windows[dim - first].taps([](int64_t /*o*/) { return 1.0; });
    const auto [values, winners] = max(taps.read(best, dim), dim, {.keepdim = true});
    best = squeeze(values, dim);
    places = squeeze(gather(taps.read(places, dim), dim, winners), dim);
  }
  return {reshape(gather(flatten(x, {first}), first, flatten(places, {first})), places.shape()),
          places};
}

template <Tensor (*Pool)(const Tensor&, const Dims&, const AvgPoolOptions&)>
Op average_row(const char* name) {
  const Invoke invoke =
      bind([](const Tensor& x, const Shape& kernel, const Dims& stride, const Shape& padding,
              bool ceil_mode, bool count_include_pad, MaybeSize divisor) {
        return Pool(x, kernel, {stride, padding, ceil_mode, count_include_pad, divisor});
      });
  return {name,
          {"x, kernel_size, stride=None, padding=0, ceil_mode=False, count_include_pad=True, "
           "divisor_override=None",
           invoke},
          0,
          kFloats};
}

template <int64_t GridDims>
Op largest_row(const char* name) {
  const Invoke invoke =
      bind([](const Tensor& x, const Shape& kernel, const Dims& stride, const Shape& padding,
              const Shape& dilation, bool ceil_mode, bool return_indices) {
        const ValuesAndIndices found =
            max_pool_with_indices(x, GridDims, kernel, {stride, padding, dilation, ceil_mode});
        return return_indices ? as_argument(found) : as_argument(found.values);
      });
  return {
      name,
      {"x, kernel_size, stride=None, padding=0, dilation=1, ceil_mode=False, return_indices=False",
       invoke},
      0,
      kReals};
}

}  // namespace

Tensor avg_pool1d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return pool("avg_pool1d", 1, x, kernel_size, options);
}

Tensor avg_pool2d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return pool("avg_pool2d", 2, x, kernel_size, options);
}

Tensor avg_pool3d(const Tensor& x, const Dims& kernel_size, const AvgPoolOptions& options) {
  return pool("avg_pool3d", 3, x, kernel_size, options);
}

Tensor max_pool1d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool1d", 1, x, kernel_size, options).values;
}

Tensor max_pool2d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool2d", 2, x, kernel_size, options).values;
}

Tensor max_pool3d(const Tensor& x, const Dims& kernel_size, const MaxPoolOptions& options) {
  return max_pool("max_pool3d", 3, x, kernel_size, options).values;
}

ValuesAndIndices max_pool_with_indices(const Tensor& x, int64_t grid_dims, const Dims& kernel_size,
                                       const MaxPoolOptions& options) {
  const CallScope scope("max_pool_with_indices");
  if (grid_dims < 1)
    fail(ErrorCode::kInvalidArgument, "grid_dims must be 1 or more, got ", grid_dims);
  return max_pool("max_pool_with_indices", grid_dims, x, kernel_size, options);
}

Ops detail::pooling_ops() {
  return {
      average_row<avg_pool1d>("avg_pool1d"), average_row<avg_pool2d>("avg_pool2d"),
      average_row<avg_pool3d>("avg_pool3d"), largest_row<1>("max_pool1d"),
      largest_row<2>("max_pool2d"),          largest_row<3>("max_pool3d"),
  };
}

}  // namespace twingrad
