#include "twingrad/autograd/primitives/shape.h"

#include <algorithm>

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;

namespace {

Shape resolved(const Shape& shape, const Tensor& x) {
  Shape full = shape;
  auto* const free = std::find(full.begin(), full.end(), -1);
  if (free != full.end()) {
    if (std::count(full.begin(), full.end(), -1) > 1) {
      fail(ErrorCode::kShape, "only one size may be -1, got ", shape);
    }
    *free = 1;
    const std::int64_t others = checked_numel(full);
    if (others == 0) fail(ErrorCode::kShape, "the -1 in ", shape, " could be any size");
    *free = x.numel() / others;
  }
  if (checked_numel(full) != x.numel()) {
    fail(ErrorCode::kShape, "cannot arrange the ", x.numel(), " elements of shape ", x.shape(),
         " as ", shape);
  }
  return full;
}

}  // namespace

Tensor reshape(const Tensor& x, const Shape& shape) {
  const CallScope scope("reshape");
  const Attrs attrs{.shape = resolved(shape, x)};
  const bool viewable = x.is_contiguous() || reshaped_strides(array_of(x), attrs.shape);
  return call(op<"reshape">(), {viewable ? x : clone(x)}, attrs);
}

Tensor permute(const Tensor& x, const Dims& dims) {
  const CallScope scope("permute");
  if (rank(dims) != x.dim()) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " needs ", x.dim(), " dims, got ", dims);
  }
  wrap_dims(dims, x.dim());  // Refuses a dim that appears twice.
  Attrs attrs;
  for (const std::int64_t dim : dims) attrs.dims.push_back(wrap_dim(dim, x.dim()));
  return call(op<"permute">(), {x}, attrs);
}

Tensor transpose(const Tensor& x, std::int64_t dim0, std::int64_t dim1) {
  const CallScope scope("transpose");
  dim0 = wrap_dim(dim0, x.dim());
  dim1 = wrap_dim(dim1, x.dim());
  Attrs attrs{.dims = first_dims(x.dim())};
  if (dim0 != dim1) std::swap(attrs.dims[dim0], attrs.dims[dim1]);
  return call(op<"permute">(), {x}, attrs);
}

Tensor broadcast_to(const Tensor& x, const Shape& shape) {
  const CallScope scope("broadcast_to");
  Attrs attrs{.shape = shape};
  for (std::int64_t back = 1; back <= std::min(x.dim(), rank(shape)); ++back) {
    std::int64_t& size = attrs.shape[rank(shape) - back];
    if (size == -1) size = x.shape()[x.dim() - back];
  }
  if (!broadcasts_to(x.shape(), attrs.shape)) {
    fail(ErrorCode::kShape, "shape ", x.shape(), " does not broadcast to ", shape);
  }
  return call(op<"broadcast_to">(), {x}, attrs);
}

Window detail::slice_window(std::int64_t size, std::int64_t dim, std::int64_t start,
                            std::int64_t end, std::int64_t step) {
  if (step < 1) {
    fail(ErrorCode::kInvalidArgument, "the step must be 1 or more, got ", step,
         "; index_select, or flip for a dense tensor, reverses a dim");
  }
  const auto clamped = [size](std::int64_t i) {
    return std::clamp<std::int64_t>(i < 0 ? i + size : i, 0, size);
  };
  const std::int64_t span = std::max<std::int64_t>(clamped(end) - clamped(start), 0);
  return {dim, clamped(start), ceil_div(span, step), step};
}

Tensor slice(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t end,
             const SliceOptions& options) {
  const CallScope scope("slice");
  const std::int64_t size = x.size(dim);
  return call(op<"slice">(), {x},
              {.windows = {slice_window(size, wrap_dim(dim, x.dim()), start, end, options.step)}});
}

Tensor cat(const std::vector<Tensor>& tensors, std::int64_t dim) {
  const CallScope scope("cat");
  if (tensors.empty()) fail(ErrorCode::kInvalidArgument, "got no tensors");
  const Shape& first = tensors[0].shape();
  if (first.empty()) fail(ErrorCode::kShape, "0-d tensors have no dim to join along; use stack");
  dim = wrap_dim(dim, rank(first));
  Attrs attrs{.shape = first, .dtype = tensors[0].dtype()};
  attrs.shape[dim] = 0;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const Shape& shape = tensors[i].shape();
    if (rank(shape) != rank(first) ||
        reduced_shape(shape, dim, true) != reduced_shape(first, dim, true)) {
      fail(ErrorCode::kShape, "tensor ", i, " has shape ", shape, " and tensor 0 has ", first,
           "; they may differ only at dim ", dim);
    }
    attrs.windows.push_back({dim, attrs.shape[dim], shape[dim]});
    attrs.shape[dim] += shape[dim];
    checked_numel(attrs.shape);
    attrs.dtype = promote_types(attrs.dtype, tensors[i].dtype());
  }
  return call(op<"cat">(), borrow_all(tensors), attrs);
}

Tensor detail::merged_last(const Tensor& x, const Dims& dims) {
  if (dims.size() == 1 && dims[0] == x.dim() - 1) return x;
  Dims order;
  for (std::int64_t d = 0; d < x.dim(); ++d) {
    if (!contains(dims, d)) order.push_back(d);
  }
  Shape shape = reduced_shape(x.shape(), dims, false);
  shape.push_back(1);
  for (const std::int64_t dim : dims) {
    order.push_back(dim);
    shape.back() *= x.shape()[dim];
  }
  return reshape(permute(x, order), shape);
}

}  // namespace twingrad
