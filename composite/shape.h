// Rearrangements that are defined from the primitive ones. Those down to `split` return views.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct FlattenOptions {
  std::int64_t start_dim = 0;
  std::int64_t end_dim = -1;
};

/// What lies beyond an end: the value, a mirror image, the last element, or the other end.
enum class PadMode { kConstant, kReflect, kReplicate, kCircular };

struct PadOptions {
  PadMode mode = PadMode::kConstant;
  Scalar value = 0;
};

struct TriangleOptions {
  /// Positive is above the main diagonal.
  std::int64_t diagonal = 0;
};

struct DiagonalOptions {
  std::int64_t offset = 0;
  std::int64_t dim1 = 0;
  std::int64_t dim2 = 1;
};

struct DiagEmbedOptions {
  std::int64_t offset = 0;
  std::int64_t dim1 = -2;
  std::int64_t dim2 = -1;
};

/// `kXy` exchanges the first two dims, as for an image.
enum class GridIndexing { kIj, kXy };

struct MeshgridOptions {
  GridIndexing indexing = GridIndexing::kIj;
};

/// Drops all the dims of size 1, or those that are among `dims`.
Tensor squeeze(const Tensor& x);
Tensor squeeze(const Tensor& x, const Dims& dims);
Tensor unsqueeze(const Tensor& x, std::int64_t dim);
Tensor flatten(const Tensor& x, const FlattenOptions& options = {});
/// Unlike `slice`, these refuse positions outside the dim. Negative ones count from its end.
Tensor narrow(const Tensor& x, std::int64_t dim, std::int64_t start, std::int64_t length);
Tensor select(const Tensor& x, std::int64_t dim, std::int64_t index);
/// Puts each of the `source` dims at its `destination`, and keeps the others in order.
Tensor movedim(const Tensor& x, const Dims& source, const Dims& destination);
/// For vectors: the coordinates of each point of their grid.
std::vector<Tensor> meshgrid(const std::vector<Tensor>& axes, const MeshgridOptions& options = {});
/// The slices along `dim`, without that dim.
std::vector<Tensor> unbind(const Tensor& x, std::int64_t dim = 0);
/// At most `chunks` pieces of one size, of which the last may be shorter.
std::vector<Tensor> chunk(const Tensor& x, std::int64_t chunks, std::int64_t dim = 0);
/// Pieces of `size` each, of which the last may be shorter.
std::vector<Tensor> split(const Tensor& x, std::int64_t size, std::int64_t dim = 0);
std::vector<Tensor> split(const Tensor& x, const Shape& sizes, std::int64_t dim = 0);
inline std::vector<Tensor> split(const Tensor& x, std::initializer_list<std::int64_t> sizes,
                                 std::int64_t dim = 0) {
  return split(x, Shape(sizes), dim);
}

Tensor stack(const std::vector<Tensor>& tensors, std::int64_t dim = 0);
Tensor flip(const Tensor& x, const Dims& dims);
/// So many copies along each of the last dims.
Tensor tile(const Tensor& x, const Dims& counts);
/// With no dims, rolls the flattened tensor.
Tensor roll(const Tensor& x, const Dims& shifts, const Dims& dims = {});
/// `widths` holds (before, after) for the last dim, then for the one before, and so on. A negative
/// width crops.
Tensor pad(const Tensor& x, const Shape& widths, const PadOptions& options = {});
Tensor tril(const Tensor& x, const TriangleOptions& options = {});
Tensor triu(const Tensor& x, const TriangleOptions& options = {});
/// The diagonal of dims `dim1` and `dim2`, as the last dim.
Tensor diagonal(const Tensor& x, const DiagonalOptions& options = {});
/// Matrices that have the last dim of `x` as a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& x, const DiagEmbedOptions& options = {});
/// `diag_embed` of a vector, or `diagonal` of a matrix.
Tensor diag(const Tensor& x, const TriangleOptions& options = {});

}  // namespace twingrad
