// The ops that give stored entries other coordinates. Those are worked out on the host.
#include <algorithm>
#include <utility>

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

// A CSR tensor stays one if its new shape allows that.
Layout layout_for(const SparseTensor& s, const Shape& shape) {
  return rank(shape) == 2 || rank(shape) == 3 ? s.layout() : Layout::kCoo;
}

// `targets(i, add)` calls `add` with each position, along a dim that gets the `size`, to which an
// entry at position i is copied.
template <class Targets>
SparseTensor moved_along(const SparseTensor& s, int64_t dim, int64_t size, const Targets& targets) {
  const Coordinates old = Pattern::of(s.pattern()).coordinates();
  std::vector<int64_t> entries;
  std::vector<int64_t> places;
  for (int64_t e = 0; e < old.count(); ++e) {
    targets(old.along(dim)[e], [&](int64_t place) {
      entries.push_back(e);
      places.push_back(place);
    });
  }
  const Array coordinates = old.of_entries(entries.data(), std::ssize(entries));
  std::copy(places.begin(), places.end(), indices_in(coordinates) + dim * std::ssize(places));
  Shape shape = old.shape();
  shape[dim] = size;
  return from_entries(from_coo(coordinates, shape),
                      index_select(s.values(), 0, tensor(entries, {.device = s.device()})),
                      s.layout());
}

// A sparse shape may have more positions than any tensor has elements.
int64_t count_of_positions(const Shape& shape) {
  int64_t count = contains(shape, 0) ? 0 : 1;
  for (const int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count))
      fail(ErrorCode::kOverflow, "shape ", shape, " has too many positions to count");
  }
  return count;
}

}  // namespace

// Row-major order does not depend on the shape, so the values stay as they are.
SparseTensor reshape(const SparseTensor& s, const Shape& shape) {
  const CallScope scope("reshape");
  Shape whole = shape;
  const int64_t count = count_of_positions(s.shape());
  if (auto* const free = std::find(whole.begin(), whole.end(), -1); free != whole.end()) {
    *free = 1;
    require_valid_shape(whole);
    *free = count / std::max<int64_t>(count_of_positions(whole), 1);
  }
  require_valid_shape(whole);
  const int64_t sparse_dim = rank(whole) - s.dense_dim();
  const Shape& values = s.values().shape();
  if (count_of_positions(whole) != count || sparse_dim < 0 ||
      !std::equal(values.begin() + 1, values.end(), whole.begin() + sparse_dim)) {
    fail(ErrorCode::kShape, "cannot arrange shape ", s.shape(), " as ", shape,
         s.dense_dim() > 0 ? text(" and keep its last ", s.dense_dim(), " dims, which are dense")
                           : "");
  }
  whole.resize(sparse_dim);
  const Coordinates old = Pattern::of(s.pattern()).coordinates();
  if (count_of_positions(whole) != count_of_positions(old.shape()))
    fail(ErrorCode::kShape, "cannot arrange the sparse dims ", old.shape(), " as ", whole);
  const Array coordinates = index_array({sparse_dim, s.nnz()});
  for (int64_t e = 0; e < s.nnz(); ++e) {
    int64_t offset = 0;
    for (int64_t d = 0; d < s.sparse_dim(); ++d) offset = offset * old.shape()[d] + old.along(d)[e];
    for (int64_t d = sparse_dim - 1; d >= 0; offset /= whole[d--])
      indices_in(coordinates)[d * s.nnz() + e] = offset % whole[d];
  }
  return make_sparse(Pattern::make(whole, coordinates), alias(s.values()), layout_for(s, whole));
}

SparseTensor slice(const SparseTensor& s, int64_t dim, int64_t start, int64_t end,
                   const SliceOptions& options) {
  const CallScope scope("slice");
  const int64_t size = s.size(dim);
  dim = wrap_dim(dim, s.dim());
  if (dim >= s.sparse_dim())
    return holding(s, slice(s.values(), dim - s.sparse_dim() + 1, start, end, options));
  const Window window = slice_window(size, dim, start, end, options.step);
  return moved_along(s, dim, window.length, [&](int64_t i, const auto& add) {
    const int64_t steps = (i - window.start) / window.step;
    if (i >= window.start && steps < window.length && (i - window.start) % window.step == 0)
      add(steps);
  });
}

SparseTensor index_select(const SparseTensor& s, int64_t dim, const Tensor& index) {
  const CallScope scope("index_select");
  const int64_t size = s.size(dim);
  dim = wrap_dim(dim, s.dim());
  if (dim >= s.sparse_dim())
    return holding(s, index_select(s.values(), dim - s.sparse_dim() + 1, index));
  if (index.dim() > 1) fail(ErrorCode::kShape, "expected a 1-D index, got shape ", index.shape());
  const Array wanted = host_indices("index", checked_index(index, size));
  std::vector<std::pair<int64_t, int64_t>> places(wanted.numel());
  for (int64_t k = 0; k < wanted.numel(); ++k) places[k] = {indices_in(wanted)[k], k};
  std::sort(places.begin(), places.end());
  return moved_along(s, dim, wanted.numel(), [&](int64_t i, const auto& add) {
    auto place = std::lower_bound(places.begin(), places.end(), std::pair<int64_t, int64_t>(i, 0));
    for (; place != places.end() && place->first == i; ++place) add(place->second);
  });
}

}  // namespace twingrad
