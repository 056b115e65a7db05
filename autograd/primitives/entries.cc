#include "twingrad/autograd/primitives/entries.h"

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/copies.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/promotion.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/primitives/index.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/core/shape_rules.h"
#include "twingrad/core/sparse/merge.h"
#include "twingrad/core/transfer.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

Tensor move_rows(const Op& op, const Tensor& x, const Array& positions, int64_t count) {
  Attrs attrs{.shape = x.shape()};
  attrs.shape[0] = count;
  return call(op, {x, make_tensor(transferred(positions, x.device()))}, attrs);
}

}  // namespace

Tensor take_rows(const Tensor& x, const Array& positions) {
  return move_rows(op<"take_rows">(), x, positions, positions.numel());
}

Tensor put_rows(const Tensor& x, const Array& positions, int64_t count) {
  return move_rows(op<"put_rows">(), x, positions, count);
}

Array host_indices(const char* name, const Tensor& x) {
  require_indices(name, x);
  if (capture() != nullptr) capture()->read(x, name);
  return dense_on_host(array_of(cast(x, kInt64)));
}

Tensor alias(const Tensor& x) { return permute(x, first_dims(x.dim())); }

Groups groups_of(const SparseTensor& s, const Dims& dims) {
  const Pattern& pattern = Pattern::of(s.pattern());
  const Grouping& grouping = pattern.grouped_by(dims);
  const auto placed = [&](const Array& own) {
    return own.defined() ? make_tensor(pattern.on(s.device(), own)) : Tensor();
  };
  return {placed(grouping.keys), placed(grouping.bounds), placed(grouping.order)};
}

Tensor summed_into(const Tensor& values, const Tensor& slots, int64_t count) {
  const Tensor terms = values.dtype() == kBool ? accumulable(values) : values;
  return cast(index_select_adjoint(terms, 0, slots, count), values.dtype());
}

SparseTensor from_entries(const Coalesced& entries, const Tensor& values, Layout layout) {
  const int64_t count = entries.pattern.nnz();
  return make_sparse(
      entries.pattern,
      entries.slots.numel() == count
          ? put_rows(values, entries.slots, count)
          : summed_into(values, make_tensor(transferred(entries.slots, values.device())), count),
      layout);
}

Tensor dense_from(const SparseTensor& s) {
  const Pattern& pattern = Pattern::of(s.pattern());
  const Array offsets = pattern.on(s.device(), pattern.offsets(first_dims(s.sparse_dim())));
  return reshape(put_rows(s.values(), offsets, checked_numel(pattern.shape())), s.shape());
}

void require_same_dims(const SparseTensor& a, const SparseTensor& b) {
  if (a.shape() != b.shape()) {
    fail(ErrorCode::kShape, "sparse tensors do not broadcast, and shapes ", a.shape(), " and ",
         b.shape(), " differ");
  }
  if (a.sparse_dim() != b.sparse_dim()) {
    fail(ErrorCode::kShape, "one operand has ", a.sparse_dim(), " sparse dims, and the other ",
         b.sparse_dim());
  }
}

Tensor values_at(const Tensor& x, const SparseTensor& s) {
  const Shape shape = s.shape();
  if (!broadcasts_to(x.shape(), shape)) {
    fail(ErrorCode::kShape, "a dense tensor of shape ", x.shape(),
         " does not broadcast to the sparse shape ", shape);
  }
  if (x.dim() == 0) return x;
  // `x` as a row for each position in the sparse dims along which it varies.
  Dims varying;
  Shape rows{1};
  for (int64_t d = 0; d < rank(shape); ++d) {
    const int64_t size = d < rank(shape) - x.dim() ? 1 : x.size(d - rank(shape));
    if (d >= s.sparse_dim()) {
      rows.push_back(size);
    } else if (size == shape[d]) {
      varying.push_back(d);
      rows[0] *= size;
    }
  }
  const bool distinct = rank(varying) == s.sparse_dim();
  if (varying.empty() && !distinct) return reshape(x, rows);
  const Pattern& pattern = Pattern::of(s.pattern());
  return move_rows(distinct ? op<"take_rows">() : op<"index_select">(), reshape(x, rows),
                   pattern.on(x.device(), pattern.offsets(varying)), s.nnz());
}

Tensor values_at(const SparseTensor& x, const SparseTensor& s) {
  require_same_dims(x, s);
  if (x.pattern() == s.pattern()) return x.values();
  const Intersection common(x.pattern(), s.pattern());
  return put_rows(take_rows(x.values(), common.in_a), common.in_b, s.nnz());
}

Tensor stored_like(const Value& like, const Value& vector, const std::string& name,
                   const char* role) {
  if (!vector.defined()) return {};
  if (vector.shape() != like.shape()) {
    fail(ErrorCode::kShape, name, " has shape ", like.shape(), ", but its ", role, " has shape ",
         vector.shape(), like.is_sparse() ? "; with_values puts values on its pattern" : "");
  }
  if (!like.is_sparse()) return vector.is_sparse() ? dense_from(vector.sparse()) : vector.dense();
  const SparseTensor s = like.sparse();
  if (vector.is_sparse()) return values_at(vector.sparse(), s);
  return broadcast_to(values_at(vector.dense(), s), s.values().shape());
}

}  // namespace twingrad::detail
