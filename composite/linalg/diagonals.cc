// The triangles and diagonals of matrices.
#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// Keeps the elements for which `keeps(column, row + diagonal)` holds.
Tensor triangle(const Tensor& x, int64_t diagonal,
                Tensor (*keeps)(const Operand&, const Operand&)) {
  if (x.dim() < 2) fail(ErrorCode::kShape, "expected a matrix or a batch of them, got ", x.shape());
  if (x.numel() == 0) return clone(x);
  const Tensor edges = positions(x.size(-2), x) + std::clamp(diagonal, -x.size(-2), x.size(-1));
  return where(keeps(positions(x.size(-1), x), unsqueeze(edges, 1)), x, false);
}

template <Tensor (*Part)(const Tensor&, const TriangleOptions&)>
Tensor from_diagonal(const Tensor& x, int64_t diagonal) {
  return Part(x, {diagonal});
}

}  // namespace

Tensor tril(const Tensor& x, const TriangleOptions& options) {
  const CallScope scope("tril");
  return triangle(x, options.diagonal, le);
}

Tensor triu(const Tensor& x, const TriangleOptions& options) {
  const CallScope scope("triu");
  return triangle(x, options.diagonal, ge);
}

// In a flattened matrix, a diagonal steps by one more than a row.
Tensor diagonal(const Tensor& x, const DiagonalOptions& options) {
  const CallScope scope("diagonal");
  const int64_t rows = x.size(options.dim1);
  const int64_t columns = x.size(options.dim2);
  const Dims dims{wrap_dim(options.dim1, x.dim()), wrap_dim(options.dim2, x.dim())};
  if (dims[0] == dims[1]) fail(ErrorCode::kInvalidArgument, "dim1 and dim2 are both ", dims[0]);
  const int64_t row = -std::clamp<int64_t>(options.offset, -rows, 0);
  const int64_t column = std::clamp<int64_t>(options.offset, 0, columns);
  const int64_t length = std::min(rows - row, columns - column);
  const int64_t start = row * columns + column;
  return clone(
      slice(merged_last(x, dims), -1, start, start + length * (columns + 1), {columns + 1}));
}

Tensor diag_embed(const Tensor& x, const DiagEmbedOptions& options) {
  const CallScope scope("diag_embed");
  const int64_t length = x.size(-1);
  const int64_t offset = std::clamp(options.offset, -kMaxElements, kMaxElements);
  const int64_t n = length + std::abs(offset);
  const Shape batch = reduced_shape(x.shape(), x.dim() - 1, false);
  const Shape flat = joined(batch, {checked_numel({n, n})});
  const Window diagonal{x.dim() - 1,
                        length == 0  ? 0
                        : offset < 0 ? -offset * n
                                     : offset,
                        length, n + 1};
  const Tensor matrices = reshape(
      call(op<"unslice">(), {x}, {.shape = flat, .windows = {diagonal}}), joined(batch, {n, n}));
  return contiguous(movedim(matrices, {-2, -1}, {options.dim1, options.dim2}));
}

Tensor diag(const Tensor& x, const TriangleOptions& options) {
  const CallScope scope("diag");
  if (x.dim() == 1) return diag_embed(x, {options.diagonal});
  if (x.dim() == 2) return diagonal(x, {options.diagonal});
  fail(ErrorCode::kShape, "expected a vector or a matrix, got shape ", x.shape(),
       "; diag_embed and diagonal take batches");
}

Ops detail::diagonal_ops() {
  return {
      {.name = "tril", .function = {"x, diagonal=0", bind<from_diagonal<tril>>()}},
      {.name = "triu", .function = {"x, diagonal=0", bind<from_diagonal<triu>>()}},
      {.name = "diag", .function = {"x, diagonal=0", bind<from_diagonal<diag>>()}},
      {.name = "diagonal",
       .function = {"x, offset=0, dim1=0, dim2=1",
                    bind([](const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
                      return diagonal(x, {offset, dim1, dim2});
                    })}},
      {.name = "diag_embed",
       .function = {"x, offset=0, dim1=-2, dim2=-1",
                    bind([](const Tensor& x, int64_t offset, int64_t dim1, int64_t dim2) {
                      return diag_embed(x, {offset, dim1, dim2});
                    })}},
  };
}

}  // namespace twingrad
