// Ops along dims. Along a sparse dim, the entries that agree in the other dims form a group, and
// the scatter ops' kernels and rules do the rest.
#include <algorithm>

#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/softmax.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/pattern.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

Dims sparse_dims_but(const SparseTensor& s, const Dims& left_out) {
  Dims dims;
  for (int64_t d = 0; d < s.sparse_dim(); ++d) {
    if (!contains(left_out, d)) dims.push_back(d);
  }
  return dims;
}

// The dim of the values that a dense dim is.
int64_t values_dim(const SparseTensor& s, int64_t dim) { return dim - s.sparse_dim() + 1; }

// As ops on groups take them.
Tensor as_rows(const Tensor& values) {
  return reshape(values, {1, values.size(0), extent(values.shape(), 1, values.dim())});
}

// Where each group lies in a dense array that has only the dims which it is grouped by.
Array group_offsets(const Pattern& pattern, const Dims& dims) {
  const int64_t* const of_entries = indices_in(pattern.offsets(dims));
  const Grouping& groups = pattern.grouped_by(dims);
  Array offsets = index_array({groups.count()});
  for (int64_t k = 0; k < groups.count(); ++k) {
    indices_in(offsets)[k] = of_entries[groups.entry(groups.begin(k))];
  }
  return offsets;
}

SparseTensor normalized(const SparseTensor& s, int64_t dim,
                        Tensor (*dense)(const Tensor&, int64_t, const SoftmaxOptions&),
                        const Op& on_groups) {
  const Tensor& x = s.values();
  dim = wrap_dim(dim, s.dim());
  if (dim >= s.sparse_dim() && s.dense_dim() > 0)
    return holding(s, dense(x, values_dim(s, dim), {}));
  const Groups lines = groups_of(s, sparse_dims_but(s, dim));
  return holding(s, reshape(lines.apply(on_groups, {as_rows(x)})[0], x.shape()));
}

}  // namespace

Tensor sum(const SparseTensor& s, const Dims& dims, const ReduceOptions& options) {
  const CallScope scope("sum");
  if (options.dtype)
    return cast(sum(cast(s, *options.dtype), dims, {options.keepdim}), *options.dtype);
  const Dims summed = wrap_dims(dims, s.dim());
  const Shape shape = reduced_shape(s.shape(), summed, options.keepdim);
  const Dims kept = sparse_dims_but(s, summed);
  Dims within_values = kept.empty() ? Dims(0) : Dims();
  for (const int64_t d : summed) {
    if (d >= s.sparse_dim()) within_values.push_back(values_dim(s, d));
  }
  if (kept.empty()) return reshape(sum(s.values(), within_values), shape);

  const Tensor terms = accumulable(s.values());
  const Tensor rows = within_values.empty() ? terms : sum(in_widest(terms), within_values);
  const Tensor totals = cast(groups_of(s, kept).sum(as_rows(rows)), terms.dtype());
  const Pattern& pattern = Pattern::of(s.pattern());
  return reshape(put_rows(reshape(totals, {totals.size(1), totals.size(2)}),
                          group_offsets(pattern, kept), checked_numel(sizes_at(s.shape(), kept))),
                 shape);
}

SparseTensor softmax(const SparseTensor& s, int64_t dim) {
  const CallScope scope("softmax");
  return normalized(s, dim, softmax, op<"group_softmax">());
}

SparseTensor log_softmax(const SparseTensor& s, int64_t dim) {
  const CallScope scope("log_softmax");
  return normalized(s, dim, log_softmax, op<"group_log_softmax">());
}

}  // namespace twingrad
