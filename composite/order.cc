// The kernels find positions along the last dim. Values are then gathered, which gives the
// gradient.
#include "twingrad/composite/order.h"

#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/index.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/statistics.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

int64_t length_along(const Tensor& x, int64_t dim) {
  return Axis(x.shape(), wrap_dim(dim, x.dim())).length;
}

// `count` positions along `dim`. A 0-d tensor has one position, and gives a 0-d result.
Tensor find_positions(const Op& op, const Tensor& x, int64_t dim, int64_t count, bool descending) {
  const Tensor lines = x.dim() == 0 ? reshape(x, {1}) : transpose(as_constant(x), dim, -1);
  Attrs attrs{.shape = lines.shape(), .dtype = kInt64, .reverse = descending};
  attrs.shape.back() = count;
  const Tensor found = call(op, {lines}, attrs);
  return x.dim() == 0 && count == 1 ? reshape(found, {}) : contiguous(transpose(found, dim, -1));
}

Tensor kept_extreme(const Op& op, const Tensor& x, int64_t dim) {
  if (length_along(x, dim) == 0) {
    fail(ErrorCode::kShape, "dim ", dim, " of shape ", x.shape(), " holds no element");
  }
  return find_positions(op, x, dim, 1, false);
}

Tensor dropped(const Tensor& kept, int64_t dim, const ReduceOptions& options) {
  return options.keepdim ? kept : squeeze(kept, dim);
}

Tensor arg_extreme(const Op& op, const Tensor& x, std::optional<int64_t> dim,
                   const ReduceOptions& options) {
  const CallScope scope(op.name);
  const Tensor typed = as_asked(x, options.dtype);
  if (dim) return dropped(kept_extreme(op, typed, *dim), *dim, options);
  return reshape(kept_extreme(op, flatten(typed), 0),
                 reduced_shape(x.shape(), wrap_dims({}, x.dim()), options.keepdim));
}

ValuesAndIndices chosen(const Tensor& x, int64_t dim, const Tensor& indices,
                        const ReduceOptions& options) {
  return {dropped(gather(x, dim, indices), dim, options), dropped(indices, dim, options)};
}

ValuesAndIndices extreme(const char* name, const Op& op, const Tensor& x, int64_t dim,
                         const ReduceOptions& options) {
  const CallScope scope(name);
  const Tensor typed = as_asked(x, options.dtype);
  return chosen(typed, dim, kept_extreme(op, typed, dim), options);
}

// The position of the k-th smallest, with its dim kept.
Tensor kth_position(const Tensor& x, int64_t k, int64_t dim) {
  const Tensor smallest = find_positions(op<"argsort">(), x, dim, k, false);
  return x.dim() == 0 ? smallest : contiguous(narrow(smallest, dim, k - 1, 1));
}

// For the rows of a matrix: a stable sort by each column, from the last to the first.
Tensor lexicographic_order(const Tensor& rows) {
  if (rows.size(1) == 0) return positions(rows.size(0), rows);
  Tensor order = argsort(select(rows, 1, -1));
  for (int64_t column = rows.size(1) - 2; column >= 0; --column)
    order = index_select(order, 0, argsort(index_select(select(rows, 1, column), 0, order)));
  return order;
}

Tensor searchsorted_with(const Tensor& sorted, const Operand& values, bool right,
                         const std::optional<std::string>& side, const MaybeTensor& sorter,
                         bool as_int32) {
  const bool is_right =
      side ? choice<bool>("side", *side, {{"left", false}, {"right", true}}) : right;
  if (right && !is_right) fail(ErrorCode::kInvalidArgument, "side is \"left\", but right is True");
  return cast(searchsorted(sorted, values, {is_right, sorter}), as_int32 ? kInt32 : kInt64);
}

template <Tensor (*Find)(const Tensor&, std::optional<int64_t>, const ReduceOptions&)>
Op arg_extreme_row(const char* name) {
  return {.name = name,
          .function = {"x, dim=None, keepdim=False",
                       bind([](const Tensor& x, std::optional<int64_t> dim, bool keepdim) {
                         return Find(x, dim, {keepdim});
                       })},
          .dtypes = kOrdered,
          .primitive = {.check = check_from_attrs, .batch = batch_along}};
}

// A sample's one sequence takes all its values as one line.
Tensors batch_searchsorted(const BatchCall& b) {
  const bool is_one_line = b.sample_rank(0) == 1;
  const Shape shape = b.shifted_attrs().shape;
  Attrs attrs = b.attrs;
  attrs.shape = is_one_line ? Shape{b.size, checked_numel(b.attrs.shape)} : shape;
  const Tensor sorted = is_one_line ? b.inputs[0] : b.lifted(0);
  return {reshape(call(b.op, {sorted, reshape(b.lifted(1), attrs.shape)}, attrs), shape)};
}

// As in PyTorch, the second argument may be a dim or another tensor.
template <bool Largest>
Argument invoke_extreme(const Arguments& a) {
  const auto x = a.get<Tensor>(0);
  if (a.is_none(1)) return (Largest ? amax : amin)(x, {}, {a.get<bool>(2)});
  if (const auto* other = a[1].get<Tensor>()) return (Largest ? maximum : minimum)(x, *other);
  const auto dim = a.get<int64_t>(1);
  return as_argument(Largest ? max(x, dim, {a.get<bool>(2)}) : min(x, dim, {a.get<bool>(2)}));
}

Argument unique_with(const Tensor& x, bool /*sorted*/, bool with_inverse, bool with_counts,
                     MaybeSize dim) {
  const Unique found = unique_all(x, {dim});
  Argument::List results{found.values};
  if (with_inverse) results.emplace_back(found.inverse);
  if (with_counts) results.emplace_back(found.counts);
  return results.size() == 1 ? results[0] : Argument(results);
}

}  // namespace

Tensor argmax(const Tensor& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme(op<"argmax">(), x, dim, options);
}

Tensor argmin(const Tensor& x, std::optional<int64_t> dim, const ReduceOptions& options) {
  return arg_extreme(op<"argmin">(), x, dim, options);
}

ValuesAndIndices max(const Tensor& x, int64_t dim, const ReduceOptions& options) {
  return extreme("max", op<"argmax">(), x, dim, options);
}

ValuesAndIndices min(const Tensor& x, int64_t dim, const ReduceOptions& options) {
  return extreme("min", op<"argmin">(), x, dim, options);
}

Tensor max(const Tensor& x) {
  const CallScope scope("max");
  return amax(x);
}

Tensor min(const Tensor& x) {
  const CallScope scope("min");
  return amin(x);
}

Tensor argsort(const Tensor& x, int64_t dim, const SortOptions& options) {
  const CallScope scope("argsort");
  return find_positions(op<"argsort">(), x, dim, length_along(x, dim), options.descending);
}

ValuesAndIndices sort(const Tensor& x, int64_t dim, const SortOptions& options) {
  const CallScope scope("sort");
  const Tensor indices = argsort(x, dim, options);
  return {gather(x, dim, indices), indices};
}

ValuesAndIndices topk(const Tensor& x, int64_t k, int64_t dim, const TopkOptions& options) {
  const CallScope scope("topk");
  if (k < 0 || k > length_along(x, dim)) {
    fail(ErrorCode::kIndex, "k is ", k, ", but must lie in [0, ", length_along(x, dim), "]");
  }
  const Tensor indices = find_positions(op<"argsort">(), x, dim, k, options.largest);
  return {gather(x, dim, indices), indices};
}

ValuesAndIndices kthvalue(const Tensor& x, int64_t k, int64_t dim, const ReduceOptions& options) {
  const CallScope scope("kthvalue");
  if (k < 1 || k > length_along(x, dim)) {
    fail(ErrorCode::kIndex, "k is ", k, ", but must lie in [1, ", length_along(x, dim), "]");
  }
  const Tensor typed = as_asked(x, options.dtype);
  return chosen(typed, dim, kth_position(typed, k, dim), options);
}

ValuesAndIndices median(const Tensor& x, int64_t dim, const ReduceOptions& options) {
  const CallScope scope("median");
  const Tensor typed = as_asked(x, options.dtype);
  const Tensor top = kept_extreme(op<"argmax">(), typed, dim);
  const Tensor middle = kth_position(typed, (length_along(x, dim) + 1) / 2, dim);
  return chosen(typed, dim, where(isnan(gather(as_constant(typed), dim, top)), top, middle),
                options);
}

Tensor median(const Tensor& x) {
  const CallScope scope("median");
  Tensor middle = median(flatten(as_constant(x)), 0).values;
  if (!is_floating(x.dtype())) return middle;
  return amax(where(x > middle, -INFINITY, x));
}

Tensor searchsorted(const Tensor& sorted, const Operand& values,
                    const SearchsortedOptions& options) {
  const CallScope scope("searchsorted");
  if (options.sorter.defined()) {
    require_like("the sorter", options.sorter, sorted.shape(), options.sorter.dtype());
    return searchsorted(gather(sorted, -1, options.sorter), values, {options.right});
  }
  const Tensor& v = values.tensor();
  const bool fits = sorted.dim() == 1 ||
                    (sorted.dim() > 1 && v.dim() == sorted.dim() &&
                     std::equal(v.shape().begin(), v.shape().end() - 1, sorted.shape().begin()));
  if (!fits) {
    fail(ErrorCode::kShape, "a sequence of shape ", sorted.shape(), " cannot take values of shape ",
         v.shape(), ": it must be 1-D, or differ from them only in its last dim");
  }
  const DType dtype = is_differentiable(result_type({sorted, v}))
                          ? result_type({sorted, v})
                          : promote_types(sorted.dtype(), v.dtype());
  return call(op<"searchsorted">(), {cast(sorted, dtype), cast_beside(v, dtype, sorted)},
              {.shape = v.shape(), .dtype = kInt64, .reverse = options.right});
}

Unique unique_all(const Tensor& x, const UniqueOptions& options) {
  const CallScope scope("unique_all");
  const Tensor slices = options.dim ? as_constant(x) : flatten(as_constant(x));
  const int64_t dim = options.dim.value_or(0);
  const int64_t count = slices.size(dim);
  const Tensor in_front = movedim(slices, dim, 0);
  const Tensor rows = reshape(in_front, {count, extent(in_front.shape(), 1, in_front.dim())});
  const Tensor order = lexicographic_order(rows);
  const Tensor ordered = index_select(rows, 0, order);
  const Tensor is_new =
      logical_or(any(ordered != roll(ordered, 1, 0), 1), positions(count, x) == 0);
  const Tensor ranks = cumsum(is_new, 0) - 1;
  const Tensor inverse = index_select_adjoint(ranks, 0, order, count);
  return {index_select(slices, dim, index_select(order, 0, flatten(nonzero(is_new)))),
          options.dim ? inverse : reshape(inverse, x.shape()), bincount(ranks)};
}

Tensor unique(const Tensor& x, const UniqueOptions& options) {
  const CallScope scope("unique");
  return unique_all(x, options).values;
}

Ops detail::order_ops() {
  return {
      arg_extreme_row<argmax>("argmax"),
      arg_extreme_row<argmin>("argmin"),
      {.name = "max",
       .function = {"x, dim=None, keepdim=False", invoke_extreme<true>},
       .dtypes = kOrdered},
      {.name = "min",
       .function = {"x, dim=None, keepdim=False", invoke_extreme<false>},
       .dtypes = kOrdered},
      {.name = "argsort",
       .function = {"x, dim=-1, descending=False, stable=True",
                    bind([](const Tensor& x, int64_t dim, bool descending, bool /*stable*/) {
                      return argsort(x, dim, {descending});
                    })},
       .dtypes = kOrdered,
       .primitive = {.check = check_from_attrs, .batch = batch_along}},
      {.name = "sort",
       .function = {"x, dim=-1, descending=False, stable=True",
                    bind([](const Tensor& x, int64_t dim, bool descending, bool /*stable*/) {
                      return as_argument(sort(x, dim, {descending}));
                    })},
       .dtypes = kOrdered},
      {.name = "topk",
       .function = {"x, k, dim=-1, largest=True, sorted=True",
                    bind([](const Tensor& x, int64_t k, int64_t dim, bool largest,
                            bool /*sorted*/) { return as_argument(topk(x, k, dim, {largest})); })},
       .dtypes = kOrdered},
      {.name = "kthvalue",
       .function = {"x, k, dim=-1, keepdim=False",
                    bind([](const Tensor& x, int64_t k, int64_t dim, bool keepdim) {
                      return as_argument(kthvalue(x, k, dim, {keepdim}));
                    })},
       .dtypes = kOrdered},
      {.name = "median",
       .function = {"x, dim=None, keepdim=False",
                    bind([](const Tensor& x, MaybeSize dim, bool keepdim) {
                      if (dim) return as_argument(median(x, *dim, {keepdim}));
                      return as_argument(reshape(
                          median(x), reduced_shape(x.shape(), first_dims(x.dim()), keepdim)));
                    })},
       .dtypes = kOrdered},
      {.name = "searchsorted",
       .function = {"sorted_sequence, values, right=False, side=None, sorter=None, out_int32=False",
                    bind<searchsorted_with>()},
       .dtypes = kOrdered,
       .primitive = {.check = check_from_attrs, .batch = batch_searchsorted}},
      {.name = "unique",
       .function = {"x, sorted=True, return_inverse=False, return_counts=False, dim=None",
                    bind<unique_with>()},
       .dtypes = kOrdered},
  };
}

}  // namespace twingrad
