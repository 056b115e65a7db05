#include "twingrad/core/shape.h"

#include <algorithm>
#include <ostream>

#include "twingrad/core/fail.h"
#include "twingrad/core/shape_rules.h"

namespace twingrad {

std::string to_string(const Shape& shape) {
  std::string list;
  for (const std::int64_t size : shape) list += detail::text(list.empty() ? "" : ", ", size);
  return detail::text("[", list, "]");
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) { return out << to_string(shape); }

namespace detail {

void require_valid_shape(const Shape& shape) {
  if (rank(shape) > kMaxRank) {
    fail(ErrorCode::kShape, "a tensor may have ", kMaxRank, " dims, got ", rank(shape));
  }
  for (const std::int64_t size : shape) {
    if (size < 0) fail(ErrorCode::kShape, "shape ", shape, " has a negative size");
  }
}

std::int64_t checked_numel(const Shape& shape) {
  require_valid_shape(shape);
  std::int64_t product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size == 0) {
      empty = true;
    } else if (__builtin_mul_overflow(product, size, &product) || product > kMaxElements) {
      fail(ErrorCode::kOverflow, "the size of shape ", shape, " overflows; the limit is 2^58");
    }
  }
  return empty ? 0 : product;
}

std::int64_t extent(const Shape& shape, std::int64_t first, std::int64_t last) {
  std::int64_t product = 1;
  for (std::int64_t d = first; d < last; ++d) product *= shape[d];
  return product;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  std::int64_t stride = 1;
  for (std::int64_t d = rank(shape) - 1; d >= 0; --d) {
    strides[d] = stride;
    stride *= std::max<std::int64_t>(shape[d], 1);
  }
  return strides;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = rank(a) >= rank(b) ? a : b;
  for (std::int64_t back = 1; back <= std::min(rank(a), rank(b)); ++back) {
    const std::int64_t from_a = a[rank(a) - back];
    const std::int64_t from_b = b[rank(b) - back];
    if (from_a != from_b && from_a != 1 && from_b != 1) {
      fail(ErrorCode::kShape, "shapes ", a, " and ", b, " do not broadcast: at dim ", -back,
           ", sizes ", from_a, " and ", from_b, " must be equal, or one of them 1");
    }
    result[rank(result) - back] = from_a == 1 ? from_b : from_a;
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  return rank(from) <= rank(to) &&
         std::equal(from.begin(), from.end(), to.end() - rank(from),
                    [](std::int64_t a, std::int64_t b) { return a == b || a == 1; });
}

void require_inner_sizes(const Shape& a, const Shape& b) {
  if (a.empty() || b.empty()) {
    fail(ErrorCode::kShape, "expected operands of rank 1 or more, got shapes ", a, " and ", b,
         "; use mul to scale");
  }
  const std::int64_t inner = b[std::max<std::int64_t>(rank(b) - 2, 0)];
  if (a.back() != inner) {
    fail(ErrorCode::kShape, "cannot multiply shapes ", a, " and ", b, ": the inner sizes ",
         a.back(), " and ", inner, " differ");
  }
}

std::int64_t wrap_dim(std::int64_t dim, std::int64_t rank) {
  const std::int64_t count = std::max<std::int64_t>(rank, 1);
  if (dim < -count || dim >= count) {
    fail(ErrorCode::kIndex, "dim ", dim, " is out of range; it must lie in [", -count, ", ",
         count - 1, "]");
  }
  return dim < 0 ? dim + count : dim;
}

Dims wrap_dims(const Dims& dims, std::int64_t rank) {
  Dims wrapped;
  for (const std::int64_t dim : dims) wrapped.push_back(wrap_dim(dim, rank));
  std::sort(wrapped.begin(), wrapped.end());
  if (const auto* twice = std::adjacent_find(wrapped.begin(), wrapped.end());
      twice != wrapped.end()) {
    fail(ErrorCode::kInvalidArgument, "dim ", *twice, " appears twice in ", dims);
  }
  if (rank == 0) return {};
  for (std::int64_t d = 0; dims.empty() && d < rank; ++d) wrapped.push_back(d);
  return wrapped;
}

Dims first_dims(std::int64_t count) { return wrap_dims({}, count); }

Shape sizes_at(const Shape& shape, const Dims& dims) {
  Shape sizes;
  for (const std::int64_t d : dims) sizes.push_back(shape[d]);
  return sizes;
}

bool contains(const Dims& dims, std::int64_t dim) {
  return std::find(dims.begin(), dims.end(), dim) != dims.end();
}

Dims inverse_of(const Dims& order) {
  Dims inverse = order;
  for (std::int64_t d = 0; d < rank(order); ++d) inverse[order[d]] = d;
  return inverse;
}

Shape reduced_shape(const Shape& shape, const Dims& dims, bool keepdim) {
  Shape reduced;
  for (std::int64_t d = 0; d < rank(shape); ++d) {
    if (!contains(dims, d)) {
      reduced.push_back(shape[d]);
    } else if (keepdim) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

Shape unravel(std::int64_t flat, const Shape& shape) {
  Shape position = shape;
  for (std::int64_t d = rank(shape) - 1; d >= 0; --d) {
    position[d] = flat % shape[d];
    flat /= shape[d];
  }
  return position;
}

Axis::Axis(const Shape& shape, std::int64_t dim)
    : outer(extent(shape, 0, dim)),
      length(shape.empty() ? 1 : shape[dim]),
      inner(extent(shape, dim + 1, rank(shape))) {}

}  // namespace detail
}  // namespace twingrad
