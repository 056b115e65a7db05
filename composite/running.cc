#include "twingrad/composite/running.h"

#include <algorithm>

#include "twingrad/composite/family.h"
#include "twingrad/composite/shape.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

using Extremum = Tensor (*)(const Operand&, const Operand&);

Tensor but_first(const Tensor& x, int64_t dim, int64_t count = 1) {
  return slice(x, dim, count, x.size(dim));
}
Tensor but_last(const Tensor& x, int64_t dim, int64_t count = 1) {
  return slice(x, dim, 0, -count);
}

// On no tape. Each pass doubles the reach of every element.
Tensor extremes_so_far(const Tensor& x, int64_t dim, Extremum extremum) {
  Tensor best = as_constant(x);
  for (int64_t reach = 1; reach < x.size(dim); reach *= 2) {
    best = cat({slice(best, dim, 0, reach),
                extremum(but_first(best, dim, reach), but_last(best, dim, reach))},
               dim);
  }
  return best;
}

// A vector as a tensor of `rank` dims in which it lies along `dim`.
Tensor lying_along(const Tensor& vector, int64_t dim, int64_t rank) {
  Shape shape = std::vector<int64_t>(rank, 1);
  shape[wrap_dim(dim, rank)] = vector.numel();
  return reshape(vector, shape);
}

// A scan carries each record's position on, until the next one.
ValuesAndIndices running_extreme(const char* name, const Tensor& x, int64_t dim,
                                 Extremum extremum) {
  const CallScope scope(name);
  require_dtype(x.dtype(), kOrdered);
  if (x.dim() == 0) return max(x, dim);
  const Tensor is_record = logical_or(x == extremes_so_far(x, dim, extremum), isnan(x));
  const Tensor places = lying_along(positions(x.size(dim), x), dim, x.dim());
  const Tensor indices = linear_scan(logical_not(is_record), where(is_record, places, 0), dim);
  return {gather(x, dim, indices), indices};
}

// The sum is kept in units of the largest term so far, which are constants.
Tensor wide_logcumsumexp(const Tensor& x, int64_t dim) {
  if (x.dim() == 0) return reshape(wide_logcumsumexp(reshape(x, {1}), dim), {});
  const Tensor peak = extremes_so_far(x, dim, maximum);
  const Tensor before = cat({slice(peak, dim, 0, 1), but_last(peak, dim)}, dim);
  const Tensor terms = exp(limit_logits(x, peak) - where(isinf(peak), 0, peak));
  const Tensor sums = linear_scan(where(before == peak, 1, exp(before - peak)), terms, dim);
  // The terms of +inf share the gradient.
  const Tensor infinite = cumsum(where(x == INFINITY, x, 0), dim) / as_constant(sums);
  return where(peak == INFINITY, infinite, log(where(peak == -INFINITY, 1, sums)) + peak);
}

}  // namespace

ValuesAndIndices cummax(const Tensor& x, int64_t dim) {
  return running_extreme("cummax", x, dim, maximum);
}
ValuesAndIndices cummin(const Tensor& x, int64_t dim) {
  return running_extreme("cummin", x, dim, minimum);
}

Tensor logcumsumexp(const Tensor& x, int64_t dim) {
  return rounding_once("logcumsumexp", x,
                       [&](const Tensor& t) { return wide_logcumsumexp(t, dim); });
}

Tensor diff(const Tensor& x, const DiffOptions& options) {
  const CallScope scope("diff");
  const int64_t dim = options.dim;
  x.size(dim);  // Refuses a 0-d tensor.
  if (options.n < 0) fail(ErrorCode::kInvalidArgument, "n must be 0 or more, got ", options.n);
  if (options.n == 0) return clone(x);
  std::vector<Tensor> parts{options.prepend, x, options.append};
  std::erase_if(parts, [](const Tensor& part) { return !part.defined(); });
  const Tensor whole = parts.size() == 1 ? x : cat(parts, dim);
  Tensor y = widened(whole);
  for (int64_t k = 0; k < std::min(options.n, whole.size(dim) + 1); ++k)
    y = y.dtype() == kBool ? but_first(y, dim) != but_last(y, dim)
                           : but_first(y, dim) - but_last(y, dim);
  return cast(y, whole.dtype());
}

Tensor trapezoid(const Tensor& y, const TrapezoidOptions& options) {
  const CallScope scope("trapezoid");
  const Tensor& x = options.x;
  const int64_t count = y.size(options.dim);
  const int64_t dim = wrap_dim(options.dim, y.dim()) - y.dim();
  const DType dtype =
      x.defined() ? promote_types(inexact(y).dtype(), x.dtype()) : inexact(y).dtype();
  const Tensor halves = cast(y, compute_type(dtype)) / 2;
  const Tensor heights = but_first(halves, dim) + but_last(halves, dim);
  if (!x.defined()) return cast(sum(heights * options.dx, dim), dtype);
  const Tensor places = x.dim() == 1 ? lying_along(x, dim, y.dim()) : x;
  if (places.dim() < -dim || places.size(dim) != count) {
    fail(ErrorCode::kShape, "y has ", count, " samples along dim ", options.dim,
         ", but x has shape ", x.shape());
  }
  return cast(sum(heights * diff(widened(places), {.dim = dim}), dim), dtype);
}

Ops detail::running_ops() {
  return {
      {.name = "cummax",
       .function = {"x, dim",
                    bind([](const Tensor& x, int64_t dim) { return as_argument(cummax(x, dim)); })},
       .dtypes = kOrdered},
      {.name = "cummin",
       .function = {"x, dim",
                    bind([](const Tensor& x, int64_t dim) { return as_argument(cummin(x, dim)); })},
       .dtypes = kOrdered},
      {.name = "logcumsumexp", .function = {"x, dim", bind<logcumsumexp>()}, .dtypes = kFloats},
      {.name = "diff",
       .function = {"x, n=1, dim=-1, prepend=None, append=None",
                    bind([](const Tensor& x, int64_t n, int64_t dim, const MaybeTensor& prepend,
                            const MaybeTensor& append) {
                      return diff(x, {n, dim, prepend, append});
                    })}},
      {.name = "trapezoid",
       .function = {"y, x=None, dx=1, dim=-1",
                    bind([](const Tensor& y, const MaybeTensor& x, double dx, int64_t dim) {
                      return trapezoid(y, {x, dx, dim});
                    })},
       .dtypes = kNumbers},
  };
}

}  // namespace twingrad
