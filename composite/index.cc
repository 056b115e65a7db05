#include "twingrad/composite/index.h"

#include <algorithm>

#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/index_rows.h"
#include "twingrad/composite/order.h"
#include "twingrad/composite/shape.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad {

using namespace detail;
using std::int64_t;

namespace {

template <Name Adjoint>
void lookup_rule(RuleCall& r) {
  r.give_indexed(0, r.take_grad(), r.input(1), op<Adjoint>());
}

Tensor repeat_evenly(const Tensor& x, int64_t count, int64_t dim) {
  Shape spread = x.shape();
  spread.insert(dim + 1, count);
  const Tensor copies = clone(broadcast_to(unsqueeze(x, dim + 1), spread));
  return flatten(copies, {dim, dim + 1});
}

// With a list of its own for each sample, every element gets an index, as `ByElement` takes them.
template <Name ByElement>
Tensors batch_by_list(const BatchCall& b) {
  if (!b.is_mapped[1]) return batch_first<1>(b);
  const Attrs attrs = b.shifted_attrs();
  Shape listed = attrs.shape;
  listed[attrs.dim] = b.inputs[1].size(1);
  Shape along = listed;
  for (int64_t d = 1; d < rank(along); ++d) along[d] = d == attrs.dim ? along[d] : 1;
  return call_all(op<ByElement>(),
                  {b.lifted(0), contiguous(broadcast_to(reshape(b.inputs[1], along), listed))},
                  attrs);
}

}  // namespace

Tensor index_add(const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                 const AddOptions& options) {
  const CallScope scope("index_add");
  if (x.dim() == 0) {
    return reshape(index_add(reshape(x, {1}), dim, index, flatten(source), options), {});
  }
  dim = wrap_dim(dim, x.dim());
  Shape expected = x.shape();
  expected[dim] = index.numel();
  require_like("the source", source, expected, x.dtype());
  const Tensor added = index_select_adjoint(widened(source), dim, index, x.size(dim));
  return cast(add(x, added, options), x.dtype());
}

Tensor embedding(const Tensor& indices, const Tensor& weight, const EmbeddingOptions& options) {
  const CallScope scope("embedding");
  if (weight.dim() != 2) fail(ErrorCode::kShape, "expected a 2-D weight, got ", weight.shape());
  const Tensor list = flatten(checked_index(indices, weight.size(0)));
  Tensor rows =
      call(op<"index_select">(), {weight, list}, {.shape = {list.numel(), weight.size(1)}});
  if (const auto padding = options.padding_idx) {
    if (*padding < -weight.size(0) || *padding >= weight.size(0)) {
      fail(ErrorCode::kIndex, "padding_idx ", *padding, " is not one of ", weight.size(0), " rows");
    }
    const int64_t row = *padding < 0 ? *padding + weight.size(0) : *padding;
    rows = where(unsqueeze(list == row, 1), as_constant(rows), rows);
  }
  if (indices.dim() == 1) return rows;
  Shape shape = indices.shape();
  shape.push_back(weight.size(1));
  return reshape(rows, shape);
}

Tensor repeat_interleave(const Tensor& x, const Operand& repeats, std::optional<int64_t> dim) {
  const CallScope scope("repeat_interleave");
  if (!dim) return repeat_interleave(flatten(x), repeats, 0);
  const int64_t size = x.size(*dim);
  const Tensor& counts = repeats.tensor();
  require_dtype(counts.dtype(), kIntegers);
  if (counts.dim() > 1 || (counts.numel() != 1 && counts.numel() != size)) {
    fail(ErrorCode::kShape, "expected 1 or ", size, " counts, got shape ", counts.shape());
  }
  if (counts.numel() > 0 && amin(counts).item<int64_t>() < 0) {
    fail(ErrorCode::kInvalidArgument, "counts must be 0 or more, got ",
         amin(counts).item<int64_t>());
  }
  if (counts.numel() == 1) return repeat_evenly(x, counts.item<int64_t>(), wrap_dim(*dim, x.dim()));
  if (sum(cast(counts, kFloat64)).item<double>() > static_cast<double>(kMaxElements)) {
    fail(ErrorCode::kOverflow, "the sum of the counts overflows");
  }
  const Tensor results = positions(sum(counts).item<int64_t>(), x);
  return index_select(x, *dim, searchsorted(cumsum(counts, 0), results, {.right = true}));
}

Tensor bincount(const Tensor& x, const BincountOptions& options) {
  const CallScope scope("bincount");
  require_dtype(x.dtype(), kIntegers);
  if (x.dim() != 1) fail(ErrorCode::kShape, "expected a 1-D tensor, got shape ", x.shape());
  if (options.minlength < 0) fail(ErrorCode::kInvalidArgument, "minlength must be 0 or more");
  const int64_t largest = x.numel() == 0 ? -1 : amax(x).item<int64_t>();
  if (largest >= kMaxElements) fail(ErrorCode::kOverflow, "the value ", largest, " is too large");
  const Tensor weights = options.weights.defined() ? options.weights : ones_like(x, {kInt64});
  if (weights.shape() != x.shape()) {
    fail(ErrorCode::kShape, "expected weights of shape ", x.shape(), ", got ", weights.shape());
  }
  return index_select_adjoint(accumulable(weights), 0, x, std::max(largest + 1, options.minlength));
}

// Each kept position goes to its rank among them, and the others to a spare slot at the end.
Tensor nonzero(const Tensor& x) {
  const CallScope scope("nonzero");
  const Tensor kept = flatten(cast(x, kBool));
  const auto count = sum(kept).item<int64_t>();
  const Tensor slots = where(kept, cumsum(kept, 0, {.exclusive = true}), count);
  const Tensor flat =
      slice(index_select_adjoint(positions(x.numel(), x), 0, slots, count + 1), 0, 0, count);
  const auto row = [&](const Shape& values) {
    return from_host(values.data(), kInt64, {rank(values)}, {.device = x.device()});
  };
  return div(unsqueeze(flat, 1), row(contiguous_strides(x.shape())), {Rounding::kFloor}) %
         row(x.shape());
}

Ops detail::index_ops() {
  Op select = indexing("index_select", "x, dim, index", bind<index_select>(), kAnyType,
                       lookup_rule<"index_select_adjoint">, batch_by_list<"gather">,
                       reach_by_moving, {Fusing::kGather});
  select.function.invoke_sparse = sparse_forms::index_select;
  return {
      building_block({.name = "checked_index",
                      .function = {"index, size", bind<checked_index>()},
                      .traits = kRefusing,
                      .dtypes = kIntegers,
                      .primitive = {.check =
                                        [](Inputs in, const Attrs& /*attrs*/) {
                                          return one_output(in[0].shape(), kInt64);
                                        },
                                    .batch = batch_in_front}}),
      select,
      building_block(indexing("index_select_adjoint", "source, dim, index, size",
                              bind<index_select_adjoint>(), kNumbers, adjoint_rule<"index_select">,
                              batch_by_list<"gather_adjoint">, reach_back<"index_select">,
                              {Fusing::kScatter})),
      indexing("gather", "x, dim, index", bind<gather>(), kAnyType, lookup_rule<"gather_adjoint">,
               batch_along, reach_by_moving),
      building_block(indexing("gather_adjoint", "source, dim, index, size", bind<gather_adjoint>(),
                              kNumbers, adjoint_rule<"gather">, batch_along, reach_back<"gather">)),
      {.name = "index_add",
       .function = {"x, dim, index, source, alpha=1",
                    bind([](const Tensor& x, int64_t dim, const Tensor& index, const Tensor& source,
                            const Scalar& alpha) {
                      return index_add(x, dim, index, source, {alpha});
                    })},
       .dtypes = kNumbers},
      {.name = "embedding",
       .function = {"indices, weight, padding_idx=None",
                    bind([](const Tensor& indices, const Tensor& weight,
                            std::optional<int64_t> padding) {
                      return embedding(indices, weight, {padding});
                    })}},
      {.name = "repeat_interleave",
       .function = {"x, repeats, dim=None", bind<repeat_interleave>()}},
      {.name = "bincount",
       .function = {"x, weights=None, minlength=0",
                    bind([](const Tensor& x, const MaybeTensor& weights, int64_t minlength) {
                      return bincount(x, {weights, minlength});
                    })},
       .dtypes = kIntegers},
      {.name = "nonzero", .function = {"x", bind<nonzero>()}},
  };
}

}  // namespace twingrad
