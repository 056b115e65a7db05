#include "twingrad/core/sparse/formats.h"

#include <algorithm>
#include <numeric>

#include "twingrad/core/fail.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

// For elements `first` to `first + count - 1` of an array that the error calls `name`.
void require_within(const char* name, const Array& array, int64_t first, int64_t count,
                    const Shape& shape, int64_t dim) {
  const int64_t* const all = indices_in(array);
  const int64_t size = shape[dim];
  const int64_t* const bad = std::find_if(all + first, all + first + count,
                                          [size](int64_t at) { return at < 0 || at >= size; });
  if (bad == all + first + count) return;
  fail(ErrorCode::kIndex, name, unravel(bad - all, array.shape()), " is ", *bad, ", but dim ", dim,
       " has size ", size, "; its coordinates must lie in [0, ", size, ")");
}

Coalesced coalesced(const Array& indices, const Shape& shape) {
  const Coordinates coordinates(indices, shape);
  const Grouping repeats(coordinates);
  const Scratch<int64_t> firsts(repeats.count());
  for (int64_t k = 0; k < repeats.count(); ++k) firsts.data()[k] = repeats.entry(repeats.begin(k));
  return {Pattern::make(shape, coordinates.of_entries(firsts.data(), repeats.count())),
          repeats.keys};
}

Shape pointer_shape(const Shape& shape) {
  Shape sizes = shape;
  sizes.pop_back();
  checked_numel(sizes);
  ++sizes.back();
  return sizes;
}

void require_pointers(const Array& pointers, const Array& columns, const Shape& shape) {
  const Shape expected = pointer_shape(shape);
  if (pointers.shape() != expected && pointers.shape() != Shape{checked_numel(expected)}) {
    fail(ErrorCode::kShape, "shape ", shape, " needs crow_indices of shape ", expected, ", got ",
         pointers.shape());
  }
  const int64_t* const at = indices_in(pointers);
  const auto refuse = [&](int64_t i, const auto&... reason) {
    fail(ErrorCode::kIndex, "crow_indices", unravel(i, pointers.shape()), " is ", at[i], reason...);
  };
  int64_t left = columns.numel();
  for (int64_t i = 0; i < pointers.numel(); ++i) {
    const int64_t row = i % expected.back();
    if (row == 0 && at[i] != 0) refuse(i, ", but the pointers of a matrix start at 0");
    if (row > 0 && at[i] < at[i - 1]) refuse(i, ", after ", at[i - 1], "; pointers must be sorted");
    if (at[i] > left) refuse(i, ", but col_indices has ", left, " entries for this matrix");
    if (row + 1 < expected.back()) continue;
    // Columns with a line for each matrix give each the same count.
    const int64_t count = columns.rank() == 2 ? columns.shape()[1] : left;
    if (at[i] != count && (columns.rank() == 2 || i + 1 == pointers.numel())) {
      refuse(i, ", but col_indices has ", count, " entries for this matrix");
    }
    left -= at[i];
  }
  if (left != 0) fail(ErrorCode::kShape, "shape ", shape, " has no matrix for ", left, " entries");
}

}  // namespace

Coalesced from_coo(const Array& indices, const Shape& shape) {
  const int64_t count = indices.shape()[1];
  for (int64_t d = 0; d < rank(shape); ++d) {
    require_within("indices", indices, d * count, count, shape, d);
  }
  return coalesced(indices, shape);
}

Coalesced from_csr(const Array& pointers, const Array& columns, const Shape& shape) {
  const int64_t count = columns.numel();
  const int64_t dims = rank(shape);
  require_pointers(pointers, columns, shape);
  require_within("col_indices", columns, 0, count, shape, dims - 1);

  const Array indices = index_array({dims, count});
  int64_t* matrix_of = indices_in(indices);
  int64_t* row_of = matrix_of + (dims - 2) * count;
  const int64_t rows = shape[dims - 2];
  for (int64_t matrix = 0; matrix < extent(shape, 0, dims - 2); ++matrix) {
    const int64_t* const at = indices_in(pointers) + matrix * (rows + 1);
    if (dims == 3) matrix_of = std::fill_n(matrix_of, at[rows], matrix);
    for (int64_t row = 0; row < rows; ++row)
      row_of = std::fill_n(row_of, at[row + 1] - at[row], row);
  }
  std::copy_n(indices_in(columns), count, row_of);
  return coalesced(indices, shape);
}

Array row_pointers(const Pattern& pattern) {
  Array pointers = index_array(pointer_shape(pattern.shape()));
  const int64_t length = pointers.shape().back();
  const bool batched = pointers.rank() == 2;
  const Coordinates coordinates = pattern.coordinates();
  int64_t* const at = indices_in(pointers);
  std::fill_n(at, pointers.numel(), 0);
  for (int64_t i = 0; i < pattern.count(); ++i) {
    const int64_t matrix = batched ? coordinates.along(0)[i] : 0;
    ++at[matrix * length + coordinates.along(batched ? 1 : 0)[i] + 1];
  }
  for (int64_t* line = at; line < at + pointers.numel(); line += length) {
    std::partial_sum(line, line + length, line);
  }
  return pointers;
}

}  // namespace twingrad::detail
