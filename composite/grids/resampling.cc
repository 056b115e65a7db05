#include "twingrad/composite/grids/resampling.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/grids/grid.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The weights of the points from -1 to 2 for a position t in [0, 1), as a number or as a tensor.
template <class T>
std::vector<T> cubic_weights(const T& t) {
  constexpr double kSlope = -0.75;
  const auto near = [](const T& s) { return ((kSlope + 2) * s - (kSlope + 3)) * s * s + 1; };
  const T rest = 1 - t;
  return {kSlope * t * rest * rest, near(t), near(rest), kSlope * rest * t * t};
}

Taps area_taps(int64_t from, int64_t to) {
  const int64_t most = ceil_div(from, to) + (from % to != 0 ? 1 : 0);
  Taps taps(most, to);
  for (int64_t o = 0; o < to; ++o) {
    const int64_t first = o * from / to;
    const int64_t count = ceil_div((o + 1) * from, to) - first;
    for (int64_t k = 0; k < count; ++k) taps.set(k, o, first + k, 1 / static_cast<double>(count));
  }
  return taps;
}

// `factor` is the output's points for each of the input's, if that is not `to` over `from`.
Tensor resampled(const Tensor& x, int64_t dim, int64_t to, std::optional<double> factor,
                 const InterpolateOptions& options) {
  const int64_t from = x.size(dim);
  const Interpolation mode = options.mode;
  if (mode == Interpolation::kArea) return area_taps(from, to).apply(x, dim);
  if (mode == Interpolation::kLinear && to == from) factor.reset();  // PyTorch copies such a dim.
  const auto scaled = [&](double position) {
    return factor ? position / *factor
                  : position * static_cast<double>(from) / static_cast<double>(to);
  };
  const auto inside = [&](double position) {
    return std::clamp<int64_t>(static_cast<int64_t>(position), 0, from - 1);
  };
  if (mode == Interpolation::kNearest || mode == Interpolation::kNearestExact) {
    Taps taps(1, to);
    const double shift = mode == Interpolation::kNearest ? 0 : 0.5;
    // A position that is whole but for the rounding of the factor counts as whole.
    for (int64_t o = 0; o < to; ++o)
      taps.set(0, o, inside(scaled(static_cast<double>(o) + shift) * (1 + 0x1p-48)));
    return squeeze(taps.read(x, dim), dim);
  }
  const bool is_cubic = mode == Interpolation::kCubic;
  Taps taps(is_cubic ? 4 : 2, to);
  for (int64_t o = 0; o < to; ++o) {
    double position = options.align_corners ? static_cast<double>(o * (from - 1)) /
                                                  static_cast<double>(std::max<int64_t>(to - 1, 1))
                                            : scaled(static_cast<double>(o) + 0.5) - 0.5;
    if (!is_cubic) position = std::max(position, 0.0);
    const double t = position - std::floor(position);
    const std::vector<double> weights = is_cubic ? cubic_weights(t) : std::vector{1 - t, t};
    for (int k = 0; k < std::ssize(weights); ++k)
      taps.set(k, o, inside(std::floor(position) + k - (is_cubic ? 1 : 0)), weights[k]);
  }
  return taps.apply(x, dim);
}

// One of the points that `grid_sample` reads along a dim, for each of its outputs.
struct Neighbour {
  Tensor position;
  Tensor weight;
};

// Positions in a dim of `size` points, brought inside it unless the outside is zeros.
Tensor padded(const Tensor& position, int64_t size, const GridSampleOptions& options) {
  if (options.padding_mode == GridPadding::kZeros) return position;
  Tensor at = position;
  const double edge = options.align_corners ? 0 : -0.5;
  const double width = static_cast<double>(size - 1) - 2 * edge;
  if (options.padding_mode == GridPadding::kReflection && width > 0)
    at = edge + width - abs((at - edge) % (2 * width) - width);
  return where(at <= 0, 0, where(at >= size - 1, size - 1, at));
}

// A neighbour outside the grid has the position `size`.
std::vector<Neighbour> neighbours_of(const Tensor& coordinate, int64_t size,
                                     const GridSampleOptions& options) {
  Tensor at =
      options.align_corners ? (coordinate + 1) / 2 * (size - 1) : ((coordinate + 1) * size - 1) / 2;
  if (options.padding_mode != GridPadding::kReflection) at = clamp(at, -3, size + 2);
  const bool is_cubic = options.mode == Interpolation::kCubic;
  if (!is_cubic) at = padded(at, size, options);
  const Tensor whole = options.mode == Interpolation::kLinear || is_cubic ? floor(at) : round(at);
  const Tensor t = at - whole;
  const std::vector<Tensor> weights = is_cubic ? cubic_weights(t)
                                      : options.mode == Interpolation::kLinear
                                          ? std::vector{1 - t, t}
                                          : std::vector{1 + 0 * whole};
  std::vector<Neighbour> all;
  for (const Tensor& weight : weights) {
    Tensor position = as_constant(whole) + (std::ssize(all) - (is_cubic ? 1 : 0));
    if (is_cubic) position = padded(position, size, options);
    const Tensor is_outside = logical_or(position < 0, position >= size);
    all.push_back({where(is_outside, size, cast(position, kInt64)), weight});
  }
  return all;
}

// The weighted sum over the neighbours along the dims from `dim` on. Each dim of `flat`'s grid has
// one more point, of value 0, and `offsets` count the dims before.
Tensor blended(const Tensor& flat, const Shape& grid,
               const std::vector<std::vector<Neighbour>>& neighbours, std::size_t dim,
               const Tensor& offsets) {
  if (dim == grid.size()) return gather(flat, 2, broadcast_to(offsets, {-1, flat.size(1), -1}));
  Tensor total;
  for (const auto& [position, weight] : neighbours[dim]) {
    const Tensor further = dim == 0 ? position : offsets * (grid[dim] + 1) + position;
    add_term(total, cast(weight, flat.dtype()) * blended(flat, grid, neighbours, dim + 1, further));
  }
  return total;
}

Interpolation interpolation_named(const std::string& name) {
  using enum Interpolation;
  return choice<Interpolation>("mode", name,
                               {{"nearest", kNearest},
                                {"nearest-exact", kNearestExact},
                                {"linear", kLinear},
                                {"bilinear", kLinear},
                                {"trilinear", kLinear},
                                {"bicubic", kCubic},
                                {"area", kArea}});
}

Argument invoke_interpolate(const Arguments& a) {
  const auto flag = [&](std::size_t i) { return !a.is_none(i) && a.get<bool>(i); };
  return interpolate(
      a.get<Tensor>(0),
      {a.get<Dims>(1),
       a.is_none(2) ? std::vector<double>() : tensor_from_lists(a[2]).to_vector<double>(),
       interpolation_named(a.get<std::string>(3)), flag(4), flag(5)});
}

Tensor grid_sample_with(const Tensor& x, const Tensor& grid, const std::string& mode,
                        const std::string& padding, std::optional<bool> align_corners) {
  using enum GridPadding;
  return grid_sample(
      x, grid,
      {interpolation_named(mode),
       choice<GridPadding>("padding_mode", padding,
                           {{"zeros", kZeros}, {"border", kBorder}, {"reflection", kReflection}}),
       align_corners.value_or(false)});
}

Shape sampled_grid(const Tensor& x) {
  require_dtype(x.dtype(), kFloats);
  if (x.dim() > 2 && extent(x.shape(), 2, x.dim()) > 0) return grid_of(x, x.dim() - 2);
  fail(ErrorCode::kShape, "expected [samples, channels, grid...] with some point, got shape ",
       x.shape());
}

}  // namespace

Tensor interpolate(const Tensor& x, const InterpolateOptions& options) {
  const CallScope scope("interpolate");
  const Shape from = sampled_grid(x);
  const std::vector<double>& factors = options.scale_factor;
  if (options.size.empty() == factors.empty() ||
      (factors.size() > 1 && factors.size() != from.size())) {
    fail(ErrorCode::kInvalidArgument, "give either a size or a scale_factor, for all ", rank(from),
         " dims of the grid or for each");
  }
  if (options.align_corners && options.mode != Interpolation::kLinear &&
      options.mode != Interpolation::kCubic) {
    fail(ErrorCode::kInvalidArgument, "only linear and cubic interpolation can align corners");
  }
  const auto factor = [&](int64_t d) { return factors[factors.size() == 1 ? 0 : d]; };
  Dims size = options.size;
  for (int64_t d = 0; d < rank(from) && !factors.empty(); ++d)
    size.push_back(static_cast<int64_t>(
        std::fmin(std::fmax(static_cast<double>(from[d]) * factor(d), 0), 0x1p31)));
  const Shape to = for_each_dim("the size", size, rank(from), 1);
  const bool keeps_factors = !factors.empty() && !options.recompute_scale_factor;
  Tensor y = widened(x);
  for (int64_t d = rank(from) - 1; d >= 0; --d)
    y = resampled(y, d + 2, to[d], keeps_factors ? std::optional(factor(d)) : std::nullopt,
                  options);
  return cast(y, x.dtype());
}

Tensor grid_sample(const Tensor& x, const Tensor& grid, const GridSampleOptions& options) {
  const CallScope scope("grid_sample");
  const Shape sizes = sampled_grid(x);
  require_one_dtype({x, grid});
  if (grid.dim() < 2 || grid.size(0) != x.size(0) || grid.size(-1) != rank(sizes)) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " needs a grid of [", x.size(0), ", ..., ",
         rank(sizes), "], got ", grid.shape());
  }
  if (options.mode == Interpolation::kArea)
    fail(ErrorCode::kInvalidArgument, "a point has no area to take a mean over");
  const Tensor points = reshape(
      in_widest(grid), {x.size(0), 1, extent(grid.shape(), 1, grid.dim() - 1), rank(sizes)});
  std::vector<std::vector<Neighbour>> neighbours;
  Shape widths;
  for (int64_t d = 0; d < rank(sizes); ++d) {
    neighbours.push_back(neighbours_of(select(points, 3, -1 - d), sizes[d], options));
    widths = joined(widths, {0, 1});
  }
  const Tensor y = blended(flatten(pad(widened(x), widths), {2}), sizes, neighbours, 0, {});
  return cast(reshape(y, joined({x.size(0), x.size(1)},
                                reduced_shape(grid.shape(), {0, grid.dim() - 1}, false))),
              x.dtype());
}

Ops detail::resampling_ops() {
  return {
      {.name = "interpolate",
       .function = {"x, size=None, scale_factor=None, mode=\"nearest\", align_corners=None, "
                    "recompute_scale_factor=None",
                    invoke_interpolate},
       .dtypes = kFloats},
      {.name = "grid_sample",
       .function = {"x, grid, mode=\"bilinear\", padding_mode=\"zeros\", align_corners=None",
                    bind<grid_sample_with>()},
       .dtypes = kFloats},
  };
}

}  // namespace twingrad
