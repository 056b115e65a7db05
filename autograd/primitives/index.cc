#include "twingrad/autograd/primitives/index.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// The primitives see at least one dim.
Tensor at_least_1d(const Tensor& x) { return x.dim() == 0 ? reshape(x, {1}) : x; }

Tensor checked_list(const Tensor& index, int64_t size) {
  if (index.dim() > 1) fail(ErrorCode::kShape, "expected a 1-D index, got shape ", index.shape());
  return at_least_1d(checked_index(index, size));
}

Attrs resized(const Tensor& x, int64_t dim, int64_t size) {
  Attrs attrs{.dim = wrap_dim(dim, x.dim()), .shape = x.shape()};
  attrs.shape[attrs.dim] = size;
  return attrs;
}

}  // namespace

void detail::require_indices(const char* name, const Tensor& x) {
  if (!is_integer(x.dtype())) {
    fail(ErrorCode::kDType, name, " must be int32 or int64, got ", x.dtype());
  }
}

Tensor detail::checked_index(const Tensor& index, int64_t size) {
  require_indices("indices", index);
  return call(op<"checked_index">(), {index}, {.size = size});
}

Tensor index_select(const Tensor& x, int64_t dim, const Tensor& index) {
  const CallScope scope("index_select");
  if (x.dim() == 0) return reshape(index_select(at_least_1d(x), dim, index), {});
  const Tensor list = checked_list(index, x.size(dim));
  return call(op<"index_select">(), {x, list}, resized(x, dim, list.numel()));
}

Tensor detail::index_select_adjoint(const Tensor& source, int64_t dim, const Tensor& index,
                                    int64_t size) {
  const Tensor list = checked_list(index, size);
  if (source.size(dim) != list.numel()) {
    fail(ErrorCode::kShape, "got ", list.numel(), " indices for the ", source.size(dim),
         " slices along dim ", dim, " of shape ", source.shape());
  }
  return call(op<"index_select_adjoint">(), {source, list}, resized(source, dim, size));
}

Tensor gather(const Tensor& x, int64_t dim, const Tensor& index) {
  const CallScope scope("gather");
  if (index.dim() == 0) return reshape(gather(x, dim, at_least_1d(index)), {});
  Tensor part = at_least_1d(x);
  dim = wrap_dim(dim, part.dim());
  for (int64_t d = 0; d < part.dim(); ++d) {
    if (index.dim() != part.dim() || (d != dim && index.size(d) > part.size(d))) {
      fail(ErrorCode::kShape, "an index of shape ", index.shape(), " does not fit shape ",
           x.shape(), ": it needs the same rank, and may be larger only at dim ", dim);
    }
    if (d != dim && index.size(d) < part.size(d)) part = slice(part, d, 0, index.size(d));
  }
  return call(op<"gather">(), {part, checked_index(index, part.size(dim))},
              {.dim = dim, .shape = index.shape()});
}

Tensor detail::gather_adjoint(const Tensor& source, int64_t dim, const Tensor& index,
                              int64_t size) {
  if (source.dim() == 0 || index.shape() != source.shape()) {
    fail(ErrorCode::kShape, "expected an index and a source of one shape with a dim, got ",
         index.shape(), " and ", source.shape());
  }
  return call(op<"gather_adjoint">(), {source, checked_index(index, size)},
              resized(source, dim, size));
}

}  // namespace twingrad
