#include "twingrad/composite/shape.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/unary.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor roll_one(const Tensor& x, int64_t shift, int64_t dim) {
  const int64_t size = x.size(dim);
  const int64_t cut = size == 0 ? 0 : (size - shift % size) % size;
  return cat({slice(x, dim, cut, size), slice(x, dim, 0, cut)}, dim);
}

Tensor padded_positions(const Tensor& x, int64_t size, int64_t before, int64_t after,
                        PadMode mode) {
  const int64_t widest = mode == PadMode::kReplicate && size > 0 ? kMaxElements
                         : mode == PadMode::kReflect             ? size - 1
                                                                 : size;
  if (std::max(before, after) > widest) {
    fail(ErrorCode::kShape, "widths ", before, " and ", after, " are too wide for the size ", size,
         " in this mode");
  }
  const Tensor i = positions(before + size + after, x) - before;
  if (mode == PadMode::kReflect) return size - 1 - abs(size - 1 - abs(i));
  return mode == PadMode::kCircular ? i % size : clamp(i, 0, size - 1);
}

Tensor pad_one(const Tensor& x, int64_t dim, int64_t before, int64_t after,
               const PadOptions& options) {
  const int64_t size = x.size(dim);
  const int64_t first = -std::clamp<int64_t>(before, -size - 1, 0);
  const int64_t last = size + std::clamp<int64_t>(after, -size - 1, 0);
  if (first > last) {
    fail(ErrorCode::kShape, "widths ", before, " and ", after, " crop more than the size ", size);
  }
  // A circular pad wraps around what the crop leaves. The other modes read beyond the crop.
  if (options.mode == PadMode::kCircular && last - first < size) {
    return pad_one(slice(x, dim, first, last), dim, std::max<int64_t>(before, 0),
                   std::max<int64_t>(after, 0), options);
  }
  if (options.mode != PadMode::kConstant) {
    return index_select(x, dim, padded_positions(x, size, before, after, options.mode));
  }
  const auto filler = [&](int64_t width) {
    Shape shape = x.shape();
    shape[dim] = std::max<int64_t>(width, 0);
    return broadcast_to(full({}, options.value, {x.dtype(), x.device()}), shape);
  };
  return cat({filler(before), slice(x, dim, first, last), filler(after)}, dim);
}

Argument invoke_split(const Arguments& a) {
  const auto x = a.get<Tensor>(0);
  const auto dim = a.get<int64_t>(2);
  return a[1].get<Scalar>() != nullptr ? split(x, a.get<int64_t>(1), dim)
                                       : split(x, a.get<Shape>(1), dim);
}

}  // namespace

Tensor squeeze(const Tensor& x, const Dims& dims) {
  const CallScope scope("squeeze");
  Dims dropped;
  for (const int64_t dim : dims.empty() ? dims : wrap_dims(dims, x.dim())) {
    if (x.shape()[dim] == 1) dropped.push_back(dim);
  }
  return reshape(x, reduced_shape(x.shape(), dropped, false));
}

Tensor squeeze(const Tensor& x) {
  const CallScope scope("squeeze");
  return squeeze(x, first_dims(x.dim()));
}

Tensor unsqueeze(const Tensor& x, int64_t dim) {
  const CallScope scope("unsqueeze");
  Shape shape = x.shape();
  shape.insert(wrap_dim(dim, x.dim() + 1), 1);
  return reshape(x, shape);
}

Tensor flatten(const Tensor& x, const FlattenOptions& options) {
  const CallScope scope("flatten");
  const int64_t first = wrap_dim(options.start_dim, x.dim());
  const int64_t last = wrap_dim(options.end_dim, x.dim());
  if (first > last) fail(ErrorCode::kIndex, "start_dim ", first, " comes after end_dim ", last);
  if (x.dim() == 0) return reshape(x, {1});
  Shape shape = x.shape();
  for (int64_t d = first; d < last; ++d) shape.erase(first);
  shape[first] = extent(x.shape(), first, last + 1);
  return reshape(x, shape);
}

Tensor narrow(const Tensor& x, int64_t dim, int64_t start, int64_t length) {
  const CallScope scope("narrow");
  const int64_t size = x.size(dim);
  const int64_t first = start < 0 ? start + size : start;
  if (first < 0 || length < 0 || length > size - first) {
    fail(ErrorCode::kIndex, length, " positions from ", start, " on do not fit dim ", dim,
         " of shape ", x.shape());
  }
  return slice(x, dim, first, first + length);
}

Tensor select(const Tensor& x, int64_t dim, int64_t index) {
  const CallScope scope("select");
  const int64_t size = x.size(dim);
  if (index < -size || index >= size) {
    fail(ErrorCode::kIndex, "index ", index, " is out of range for dim ", dim, " of shape ",
         x.shape());
  }
  return squeeze(narrow(x, dim, index, 1), dim);
}

std::vector<Tensor> split(const Tensor& x, int64_t size, int64_t dim) {
  const CallScope scope("split");
  if (size < 1) fail(ErrorCode::kInvalidArgument, "the size must be 1 or more, got ", size);
  Shape sizes;
  int64_t left = x.size(dim);
  for (; left > size; left -= size) sizes.push_back(size);
  sizes.push_back(left);
  return split(x, sizes, dim);
}

std::vector<Tensor> split(const Tensor& x, const Shape& sizes, int64_t dim) {
  const CallScope scope("split");
  const int64_t whole = x.size(dim);
  std::vector<Tensor> pieces;
  int64_t start = 0;
  for (const int64_t size : sizes) {
    if (size < 0 || size > whole - start) break;
    pieces.push_back(slice(x, dim, start, start + size));
    start += size;
  }
  if (pieces.size() != sizes.size() || start != whole) {
    fail(ErrorCode::kShape, "sizes ", sizes, " do not add up to the ", whole, " of dim ", dim);
  }
  return pieces;
}

Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination) {
  const CallScope scope("movedim");
  if (source.size() != destination.size()) {
    fail(ErrorCode::kInvalidArgument, "expected a destination for each dim, got ", source, " and ",
         destination);
  }
  const Dims moved = source.empty() ? source : wrap_dims(source, x.dim());
  const Dims taken = source.empty() ? source : wrap_dims(destination, x.dim());
  Dims order = first_dims(x.dim());
  for (std::size_t i = 0; i < moved.size(); ++i)
    order[wrap_dim(destination[i], x.dim())] = wrap_dim(source[i], x.dim());
  for (int64_t d = 0, next = 0; d < x.dim(); ++d) {
    if (contains(taken, d)) continue;
    while (contains(moved, next)) ++next;
    order[d] = next++;
  }
  return permute(x, order);
}

std::vector<Tensor> meshgrid(const std::vector<Tensor>& axes, const MeshgridOptions& options) {
  const CallScope scope("meshgrid");
  Shape shape;
  for (const Tensor& x : axes) {
    if (x.dim() > 1) fail(ErrorCode::kShape, "expected vectors, got shape ", x.shape());
    shape.push_back(x.numel());
  }
  std::vector<Tensor> grids;
  for (const Tensor& x : axes) {
    Shape along = shape;
    for (int64_t d = 0; d < rank(shape); ++d) along[d] = d == std::ssize(grids) ? shape[d] : 1;
    const Tensor grid = broadcast_to(reshape(x, along), shape);
    grids.push_back(options.indexing == GridIndexing::kXy && rank(shape) > 1 ? transpose(grid, 0, 1)
                                                                             : grid);
  }
  return grids;
}

std::vector<Tensor> unbind(const Tensor& x, int64_t dim) {
  const CallScope scope("unbind");
  std::vector<Tensor> slices(x.size(dim));
  for (int64_t i = 0; i < x.size(dim); ++i) slices[i] = select(x, dim, i);
  return slices;
}

std::vector<Tensor> chunk(const Tensor& x, int64_t chunks, int64_t dim) {
  const CallScope scope("chunk");
  if (chunks < 1) fail(ErrorCode::kInvalidArgument, "chunks must be 1 or more, got ", chunks);
  return split(x, std::max<int64_t>(ceil_div(x.size(dim), chunks), 1), dim);
}

Tensor stack(const std::vector<Tensor>& tensors, int64_t dim) {
  const CallScope scope("stack");
  std::vector<Tensor> slabs;
  for (const Tensor& x : tensors) {
    if (x.shape() != tensors[0].shape()) {
      fail(ErrorCode::kShape, "tensor ", slabs.size(), " has shape ", x.shape(),
           ", but tensor 0 has ", tensors[0].shape());
    }
    slabs.push_back(unsqueeze(x, dim));
  }
  return cat(slabs, dim);
}

Tensor flip(const Tensor& x, const Dims& dims) {
  const CallScope scope("flip");
  Tensor flipped = x;
  for (const int64_t dim : dims.empty() ? dims : wrap_dims(dims, x.dim())) {
    const int64_t size = x.size(dim);
    flipped = call(op<"slice">(), {flipped}, {.windows = {{dim, size - 1, size, -1}}});
  }
  return clone(flipped);
}

Tensor tile(const Tensor& x, const Dims& counts) {
  const CallScope scope("tile");
  Shape own;
  Shape spread;
  Shape shape;
  for (int64_t back = std::max(x.dim(), rank(counts)); back > 0; --back) {
    const int64_t size = back > x.dim() ? 1 : x.size(-back);
    const int64_t count = back > rank(counts) ? 1 : counts[rank(counts) - back];
    if (count < 0) fail(ErrorCode::kInvalidArgument, "counts must be 0 or more, got ", counts);
    shape.push_back(checked_numel({count, size}));
    own = joined(own, count == 1 ? Shape{size} : Shape{1, size});
    spread = joined(spread, count == 1 ? Shape{size} : Shape{count, size});
  }
  return reshape(clone(broadcast_to(reshape(x, own), spread)), shape);
}

Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims) {
  const CallScope scope("roll");
  if (shifts.size() != std::max<std::size_t>(dims.size(), 1)) {
    fail(ErrorCode::kInvalidArgument, "expected a shift for each dim, got ", shifts, " and ", dims);
  }
  if (dims.empty()) return reshape(roll_one(flatten(x), shifts[0], 0), x.shape());
  Tensor rolled = x;
  for (std::size_t i = 0; i < dims.size(); ++i) rolled = roll_one(rolled, shifts[i], dims[i]);
  return rolled;
}

Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options) {
  const CallScope scope("pad");
  if (widths.size() % 2 != 0 || rank(widths) > 2 * x.dim()) {
    fail(ErrorCode::kInvalidArgument, "expected up to ", x.dim(), " pairs of widths, got ", widths);
  }
  Tensor padded = widths.empty() ? clone(x) : x;
  for (int64_t pair = 0; 2 * pair < rank(widths); ++pair) {
    padded = pad_one(padded, x.dim() - 1 - pair, widths[2 * pair], widths[2 * pair + 1], options);
  }
  return padded;
}

Ops detail::shape_ops() {
  return {
      {.name = "squeeze",
       .function = {"x, dim=None", bind([](const Tensor& x, const std::optional<Dims>& dims) {
                      return dims ? squeeze(x, *dims) : squeeze(x);
                    })}},
      {.name = "unsqueeze", .function = {"x, dim", bind<unsqueeze>()}},
      {.name = "flatten",
       .function = {"x, start_dim=0, end_dim=-1",
                    bind([](const Tensor& x, int64_t first, int64_t last) {
                      return flatten(x, {first, last});
                    })}},
      {.name = "narrow", .function = {"x, dim, start, length", bind<narrow>()}},
      {.name = "select", .function = {"x, dim, index", bind<select>()}},
      {.name = "split", .function = {"x, split_size_or_sections, dim=0", invoke_split}},
      {.name = "stack", .function = {"tensors, dim=0", bind<stack>()}},
      {.name = "flip", .function = {"x, dims", bind<flip>()}},
      {.name = "roll", .function = {"x, shifts, dims=None", bind<roll>()}},
      {.name = "pad",
       .function = {"x, pad, mode=\"constant\", value=0",
                    bind([](const Tensor& x, const Shape& widths, const std::string& mode,
                            const Scalar& value) {
                      return pad(x, widths,
                                 {choice<PadMode>("mode", mode,
                                                  {{"constant", PadMode::kConstant},
                                                   {"reflect", PadMode::kReflect},
                                                   {"replicate", PadMode::kReplicate},
                                                   {"circular", PadMode::kCircular}}),
                                  value});
                    })}},
      {.name = "tile", .function = {"x, dims", bind<tile>()}},
      {.name = "unbind", .function = {"x, dim=0", bind<unbind>()}},
      {.name = "chunk", .function = {"x, chunks, dim=0", bind<chunk>()}},
      {.name = "movedim", .function = {"x, source, destination", bind<movedim>()}},
      {.name = "meshgrid",
       .function = {"*tensors, indexing=\"ij\"",
                    bind([](const std::vector<Tensor>& axes, const std::string& indexing) {
                      return meshgrid(axes, {choice<GridIndexing>("indexing", indexing,
                                                                  {{"ij", GridIndexing::kIj},
                                                                   {"xy", GridIndexing::kXy}})});
                    })}},
  };
}

}  // namespace twingrad
