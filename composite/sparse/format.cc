// Making, converting and taking apart sparse tensors.
#include <algorithm>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/copies.h"
#include "twingrad/autograd/primitives/entries.h"
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/index.h"
#include "twingrad/composite/index_rows.h"
#include "twingrad/composite/order.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse.h"
#include "twingrad/composite/statistics.h"
#include "twingrad/core/sparse/formats.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

void require_row_each(const Tensor& values, int64_t count) {
  if (values.dim() > 0 && values.size(0) == count) return;
  fail(ErrorCode::kShape, "expected values for ", count, " entries along dim 0, got shape ",
       values.shape());
}

void require_csr_dims(const Shape& shape, int64_t dense_dim) {
  if (dense_dim == 0 && (rank(shape) == 2 || rank(shape) == 3)) return;
  fail(ErrorCode::kShape, "CSR holds a matrix or a batch of them, with no dense dims; got shape ",
       shape, dense_dim > 0 ? text(" with ", dense_dim, " dense") : "", "; COO holds any");
}

const Pattern& csr_pattern(const SparseTensor& s) {
  const Pattern& pattern = Pattern::of(s.pattern());
  if (s.layout() == Layout::kCsr) return pattern;
  fail(ErrorCode::kInvalidArgument, "expected a CSR tensor; use to_sparse_csr, or indices");
}

SparseTensor checked_sparse(const SparsePattern& pattern, const Tensor& values, Layout layout) {
  SparseTensor s = make_sparse(pattern, values, layout);
  require_valid_shape(s.shape());
  if (layout == Layout::kCsr) require_csr_dims(s.shape(), s.dense_dim());
  return s;
}

// The indices are for the leading dims of `shape`.
void require_coo_indices(const Tensor& indices, const Shape& shape) {
  require_valid_shape(shape);
  if (indices.dim() != 2 || indices.size(0) > rank(shape)) {
    fail(ErrorCode::kShape, "shape ", shape, " needs indices of [sparse dims, count], with up to ",
         rank(shape), " rows; got shape ", indices.shape());
  }
}

Coalesced coalesced(const Tensor& indices, const Shape& shape) {
  require_coo_indices(indices, shape);
  return from_coo(host_indices("indices", indices), sizes_at(shape, first_dims(indices.size(0))));
}

SparseTensor in_layout(const SparseTensor& s, Layout layout) {
  const Tensor& stored = s.values();
  return s.layout() == layout ? s : checked_sparse(s.pattern(), alias(stored), layout);
}

Array distinct_positions(const Tensor& index, int64_t size) {
  const Tensor positions = checked_index(index, size);
  if (index.dim() != 1 || unique(positions).numel() != index.numel()) {
    fail(ErrorCode::kIndex, "expected a 1-D index with no repeats");
  }
  return array_of(positions);
}

// The batch becomes part of each row.
Tensors batch_rows(const BatchCall& b) {
  if (b.is_mapped[1]) return {};
  Attrs attrs = b.attrs;
  attrs.shape.insert(1, b.size);
  return {transpose(call(b.op, {transpose(b.inputs[0], 0, 1), b.inputs[1]}, attrs), 0, 1)};
}

}  // namespace

PatternAndSlots sparse_pattern(const Tensor& indices, const Shape& shape) {
  const CallScope scope("sparse_pattern");
  const Coalesced found = coalesced(indices, shape);
  if (found.pattern.shape() == shape)
    return {found.pattern, filled_tensor(found.slots).to(indices.device())};
  fail(ErrorCode::kShape, "the indices have ", indices.size(0), " dims, but the shape is ", shape,
       "; leave out dense dims, which the values bring");
}

SparseTensor assemble(const SparsePattern& pattern, const Tensor& slots, const Tensor& values) {
  const CallScope scope("assemble");
  require_row_each(values, slots.numel());
  return checked_sparse(pattern, summed_into(values, slots, pattern.nnz()), Layout::kCoo);
}

SparseTensor sparse_coo(const Tensor& indices, const Tensor& values, const Shape& shape) {
  const CallScope scope("sparse_coo");
  require_coo_indices(indices, shape);
  Shape expected{indices.size(1)};
  expected.append(shape.begin() + indices.size(0), shape.end());
  if (values.shape() != expected) {
    fail(ErrorCode::kShape, "indices of shape ", indices.shape(), " and the shape ", shape,
         " need values of shape ", expected, ", got ", values.shape());
  }
  return from_entries(coalesced(indices, shape), values, Layout::kCoo);
}

SparseTensor sparse_csr(const Tensor& crow_indices, const Tensor& col_indices, const Tensor& values,
                        const Shape& shape) {
  const CallScope scope("sparse_csr");
  require_valid_shape(shape);
  require_csr_dims(shape, 0);
  const bool has_lines = rank(shape) == 3 && col_indices.dim() == 2;
  if (has_lines ? col_indices.size(0) != shape[0] : col_indices.dim() != 1) {
    fail(ErrorCode::kShape, "col_indices must be 1-D, or have a line for each matrix of a batch; ",
         "got shape ", col_indices.shape(), " for the shape ", shape);
  }
  if (values.shape() != col_indices.shape()) {
    fail(ErrorCode::kShape, "col_indices has shape ", col_indices.shape(),
         ", but values has shape ", values.shape());
  }
  const Coalesced found = from_csr(host_indices("crow_indices", crow_indices),
                                   host_indices("col_indices", col_indices), shape);
  return from_entries(found, flatten(values), Layout::kCsr);
}

SparseTensor to_sparse_coo(const Tensor& x, const ToSparseOptions& options) {
  const CallScope scope("to_sparse_coo");
  const int64_t sparse_dim = options.sparse_dim.value_or(x.dim());
  if (sparse_dim < 0 || sparse_dim > x.dim()) {
    fail(ErrorCode::kIndex, "sparse_dim must be 0 to ", x.dim(), ", got ", sparse_dim);
  }
  Shape blocks = sizes_at(x.shape(), first_dims(sparse_dim));
  blocks.push_back(extent(x.shape(), sparse_dim, x.dim()));
  const Tensor stored = any(reshape(cast(x, kBool), blocks), -1);
  const SparsePattern pattern =
      Pattern::make(stored.shape(), host_indices("x", transposed(nonzero(stored))));
  Shape rows{stored.numel()};
  rows.append(x.shape().begin() + sparse_dim, x.shape().end());
  const Array& offsets = Pattern::of(pattern).offsets(first_dims(sparse_dim));
  return make_sparse(pattern, take_rows(reshape(x, rows), offsets), Layout::kCoo);
}

SparseTensor to_sparse_csr(const Tensor& x) {
  const CallScope scope("to_sparse_csr");
  require_csr_dims(x.shape(), 0);
  return to_sparse_csr(to_sparse_coo(x));
}

SparseTensor to_sparse_coo(const SparseTensor& s) {
  const CallScope scope("to_sparse_coo");
  return in_layout(s, Layout::kCoo);
}

SparseTensor to_sparse_csr(const SparseTensor& s) {
  const CallScope scope("to_sparse_csr");
  return in_layout(s, Layout::kCsr);
}

Tensor to_dense(const SparseTensor& s) {
  const CallScope scope("to_dense");
  return dense_from(s);
}

SparseTensor to_sparse_coo(const Value& x) {
  return x.is_sparse() ? to_sparse_coo(x.sparse()) : to_sparse_coo(x.dense());
}

SparseTensor to_sparse_csr(const Value& x) {
  return x.is_sparse() ? to_sparse_csr(x.sparse()) : to_sparse_csr(x.dense());
}

Tensor to_dense(const Value& x) { return x.is_sparse() ? to_dense(x.sparse()) : x.dense(); }

// A copy, since the pattern must never change.
Tensor indices(const SparseTensor& s) {
  const CallScope scope("indices");
  const Pattern& pattern = Pattern::of(s.pattern());
  return clone(make_tensor(pattern.on(s.device(), pattern.array())));
}

Tensor crow_indices(const SparseTensor& s) {
  const CallScope scope("crow_indices");
  return filled_tensor(row_pointers(csr_pattern(s))).to(s.device());
}

Tensor col_indices(const SparseTensor& s) {
  const CallScope scope("col_indices");
  const Pattern& pattern = csr_pattern(s);
  return clone(select(make_tensor(pattern.on(s.device(), pattern.array())), 0, -1));
}

SparseTensor with_values(const SparseTensor& s, const Tensor& values) {
  const CallScope scope("with_values");
  require_row_each(values, s.nnz());
  return checked_sparse(s.pattern(), alias(values), s.layout());
}

SparseTensor sparse_mask(const Value& x, const SparseTensor& s) {
  const CallScope scope("sparse_mask");
  checked_array(x.stored());
  const Tensor found = x.is_sparse() ? values_at(x.sparse(), s) : values_at(x.dense(), s);
  return holding(s, contiguous(broadcast_to(found, s.values().shape())));
}

SparseTensor cast(const SparseTensor& s, DType dtype) {
  const CallScope scope("cast");
  return holding(s, cast(s.values(), dtype));
}

SparseTensor transpose(const SparseTensor& s, int64_t dim0, int64_t dim1) {
  const CallScope scope("transpose");
  const int64_t sparse_dim = s.sparse_dim();
  const int64_t low = std::min(wrap_dim(dim0, s.dim()), wrap_dim(dim1, s.dim()));
  const int64_t high = std::max(wrap_dim(dim0, s.dim()), wrap_dim(dim1, s.dim()));
  if (low == high) return holding(s, alias(s.values()));
  if (low >= sparse_dim) {
    return holding(s, transpose(s.values(), low - sparse_dim + 1, high - sparse_dim + 1));
  }
  if (high >= sparse_dim) {
    fail(ErrorCode::kInvalidArgument, "dim ", low, " is sparse and dim ", high,
         " is dense, so they cannot trade places");
  }
  const Pattern& old = Pattern::of(s.pattern());
  const auto [pattern, order] = old.transposed(low, high);
  return make_sparse(
      pattern,
      order.defined() ? take_rows(s.values(), old.on(s.device(), order)) : clone(s.values()),
      s.layout());
}

Ops detail::sparse_format_ops() {
  const Invoke take = bind([](const Tensor& x, const Tensor& index) {
    return take_rows(x, distinct_positions(index, x.size(0)));
  });
  const Invoke put = bind([](const Tensor& x, const Tensor& index, int64_t size) {
    require_row_each(x, index.numel());
    return put_rows(x, distinct_positions(index, size), size);
  });
  const auto on_sparse = [](const char* name, const char* signature, Invoke invoke,
                            std::uint32_t traits = 0) {
    return Op{.name = name, .function = {signature, invoke, invoke}, .traits = traits};
  };
  return {
      building_block(indexing("take_rows", "x, index", take, kAnyType, adjoint_rule<"put_rows">,
                              batch_rows, reach_by_moving, {Fusing::kGather})),
      building_block(indexing("put_rows", "x, index, size", put, kAnyType,
                              adjoint_rule<"take_rows">, batch_rows, reach_back<"take_rows">)),
      {.name = "sparse_coo",
       .function = {"indices, values, shape", bind<sparse_coo>()},
       .traits = kOnHost},
      {.name = "sparse_csr",
       .function = {"crow_indices, col_indices, values, shape", bind<sparse_csr>()},
       .traits = kOnHost},
      on_sparse("to_sparse_coo", "x, sparse_dim=None", bind([](const Value& x, MaybeSize dims) {
                  if (!x.is_sparse()) return to_sparse_coo(x.dense(), {dims});
                  if (dims && *dims != x.sparse().sparse_dim()) {
                    fail(ErrorCode::kInvalidArgument, "sparse_dim cannot change a sparse tensor");
                  }
                  return to_sparse_coo(x.sparse());
                }),
                kOnHost),
      on_sparse("to_sparse_csr", "x", bind([](const Value& x) { return to_sparse_csr(x); }),
                kOnHost),
      on_sparse("to_dense", "x", bind([](const Value& x) { return to_dense(x); })),
      on_sparse("values", "s", bind<values>()),
      on_sparse("indices", "s", bind<indices>()),
      on_sparse("crow_indices", "s", bind<crow_indices>()),
      on_sparse("col_indices", "s", bind<col_indices>()),
      on_sparse("with_values", "s, values", bind<with_values>()),
      on_sparse("sparse_mask", "x, s", bind<sparse_mask>()),
  };
}

}  // namespace twingrad
