#include "twingrad/composite/groups/scatter.h"

#include "twingrad/composite/groups/group_rows.h"
#include "twingrad/composite/groups/grouped.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Tensor reduced(const char* name, Reduce how, const Tensor& src, const Tensor& index,
               const ScatterOptions& o) {
  const CallScope scope(name);
  if (how == Reduce::kSum || how == Reduce::kMean)
    return Grouped::for_sums(src, index, o).reduce(how);
  return Grouped::by_index(Groups::by_index, src, index, o.dim, o.dim_size, o.initial).reduce(how);
}

ValuesAndIndices extreme(const char* name, bool largest, const Tensor& src, const Tensor& index,
                         const ScatterOptions& o) {
  const CallScope scope(name);
  return Grouped::by_index(Groups::by_index, src, index, o.dim, o.dim_size, o.initial)
      .extreme(largest);
}

Grouped of_floats(const Tensor& src, const Tensor& index, int64_t dim, MaybeSize dim_size) {
  require_dtype(src.dtype(), kFloats);
  return Grouped::by_index(Groups::by_index, src, index, dim, dim_size);
}

// An op with a result for each row, or for each group.
Tensor fused(const char* name, const Op& op, Per result, const Tensor& src, const Tensor& index,
             const ScatterSoftmaxOptions& o) {
  const CallScope scope(name);
  const Grouped x = of_floats(src, index, o.dim, o.dim_size);
  const Tensor y = x.groups().apply(op, {x.rows()})[0];
  return result == Per::kRow ? x.per_row(y) : x.per_group(y);
}

template <auto Scatter>
Op reduction_row(const char* name, DTypeSet dtypes) {
  return {.name = name,
          .function = {"src, index, dim=-1, initial=None, dim_size=None",
                       bind([](const Tensor& src, const Tensor& index, int64_t dim,
                               const MaybeTensor& initial, MaybeSize size) {
                         return as_argument(Scatter(src, index, {dim, initial, size}));
                       })},
          .dtypes = dtypes};
}

template <auto Scatter>
Op softmax_row(const char* name) {
  return {
      .name = name,
      .function = {"src, index, dim=-1, dim_size=None",
                   bind([](const Tensor& src, const Tensor& index, int64_t dim, MaybeSize size) {
                     return Scatter(src, index, {dim, size});
                   })},
      .dtypes = kFloats};
}

}  // namespace

Tensor scatter(const Tensor& src, const Tensor& index, const ScatterReduceOptions& options) {
  return reduced("scatter", options.reduce, src, index,
                 {options.dim, options.initial, options.dim_size});
}

Tensor scatter_sum(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  return reduced("scatter_sum", Reduce::kSum, src, index, options);
}

Tensor scatter_add(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  return reduced("scatter_add", Reduce::kSum, src, index, options);
}

Tensor scatter_mul(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  return reduced("scatter_mul", Reduce::kMul, src, index, options);
}

Tensor scatter_mean(const Tensor& src, const Tensor& index, const ScatterOptions& options) {
  return reduced("scatter_mean", Reduce::kMean, src, index, options);
}

ValuesAndIndices scatter_min(const Tensor& src, const Tensor& index,
                             const ScatterOptions& options) {
  return extreme("scatter_min", false, src, index, options);
}

ValuesAndIndices scatter_max(const Tensor& src, const Tensor& index,
                             const ScatterOptions& options) {
  return extreme("scatter_max", true, src, index, options);
}

// Measuring from the peak makes a constant group's deviations exactly 0. They are halved to stay
// in range, and scaled before they are squared.
Tensor scatter_std(const Tensor& src, const Tensor& index, const ScatterStdOptions& options) {
  const CallScope scope("scatter_std");
  const Grouped x = of_floats(src, index, options.dim, options.dim_size);
  const Groups& groups = x.groups();
  const Tensor half = x.rows() / 2;
  const Tensor shifted = half - groups.spread(group_peak(groups, half));
  const Tensor deviations = shifted - groups.spread(x.mean_of(shifted));
  const Tensor widest = group_peak(groups, abs(deviations));
  const Tensor scale = where(widest == 0, 1, widest);
  const Tensor squares = groups.sum(square(deviations / groups.spread(scale)));
  const Tensor freedom = maximum(groups.sizes() - options.unbiased, 1);
  return x.per_group(call(op<"flat_sqrt">(), {4 * squares / freedom}) * scale);
}

Tensor scatter_logsumexp(const Tensor& src, const Tensor& index,
                         const ScatterSoftmaxOptions& options) {
  return fused("scatter_logsumexp", op<"group_logsumexp">(), Per::kGroup, src, index, options);
}

Tensor scatter_softmax(const Tensor& src, const Tensor& index,
                       const ScatterSoftmaxOptions& options) {
  return fused("scatter_softmax", op<"group_softmax">(), Per::kRow, src, index, options);
}

Tensor scatter_log_softmax(const Tensor& src, const Tensor& index,
                           const ScatterSoftmaxOptions& options) {
  return fused("scatter_log_softmax", op<"group_log_softmax">(), Per::kRow, src, index, options);
}

Ops detail::scatter_ops() {
  return {
      {.name = "scatter",
       .function = {"src, index, dim=-1, initial=None, dim_size=None, reduce=\"sum\"",
                    bind([](const Tensor& src, const Tensor& index, int64_t dim,
                            const MaybeTensor& initial, MaybeSize size, const std::string& reduce) {
                      return scatter(src, index, {dim, initial, size, reduce_named(reduce)});
                    })},
       .dtypes = kNumbers},
      reduction_row<scatter_sum>("scatter_sum", kNumbers),
      reduction_row<scatter_add>("scatter_add", kNumbers),
      reduction_row<scatter_mul>("scatter_mul", kNumbers),
      reduction_row<scatter_mean>("scatter_mean", kNumbers),
      reduction_row<scatter_min>("scatter_min", kReals),
      reduction_row<scatter_max>("scatter_max", kReals),
      {.name = "scatter_std",
       .function = {"src, index, dim=-1, dim_size=None, unbiased=True",
                    bind([](const Tensor& src, const Tensor& index, int64_t dim, MaybeSize size,
                            bool unbiased) {
                      return scatter_std(src, index, {dim, size, unbiased});
                    })},
       .dtypes = kFloats},
      softmax_row<scatter_logsumexp>("scatter_logsumexp"),
      softmax_row<scatter_softmax>("scatter_softmax"),
      softmax_row<scatter_log_softmax>("scatter_log_softmax"),
  };
}

}  // namespace twingrad
