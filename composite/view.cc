// The primitives that rearrange elements. All are linear, and each rule is the op's adjoint:
// broadcast and sum, slice and unslice.
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

using std::int64_t;

void permute_rule(RuleCall& r) { r.give(0, permute(r.grad(), inverse_of(r.attrs().dims))); }

// For `cat` and `unslice`, which both put input i in window i.
void windows_rule(RuleCall& r) {
  for (std::size_t i = 0; i < r.input_count(); ++i) {
    if (!r.wants(i)) continue;
    r.give(i, call(op<"slice">(), {r.grad()}, {.windows = {r.attrs().windows[i]}}));
  }
}

Tensors windows_forward(const RuleCall& r, Inputs tangents) {
  Attrs attrs{.shape = r.attrs().shape};
  Tensors pieces;
  for (std::size_t i = 0; i < tangents.size(); ++i) {
    if (!tangents[i].defined()) continue;
    pieces.push_back(cast(tangents[i], r.output_dtype()));
    attrs.windows.push_back(r.attrs().windows[i]);
  }
  if (pieces.size() == tangents.size()) return call_all(r.op(), tangents, r.attrs());
  return call_all(op<"unslice">(), borrow_all(pieces), attrs);
}

Blocks reach_windows(const ReachCall& r) {
  return {call(op<"slice">(), {r.numbered_output()}, {.windows = {r.attrs.windows[r.input]}})};
}

Tensor unslice(const Tensor& x, int64_t dim, int64_t start, int64_t size) {
  const int64_t length = x.size(dim);
  if (start < 0 || size < length || start > size - length) {
    fail(ErrorCode::kIndex, length, " positions from ", start, " on do not fit in ", size);
  }
  Attrs attrs{.shape = x.shape(), .windows = {{wrap_dim(dim, x.dim()), start, length}}};
  attrs.shape[attrs.windows[0].dim] = size;
  return call(op<"unslice">(), {x}, attrs);
}

Tensors batch_reshape(const BatchCall& b) {
  return {reshape(b.inputs[0], b.shifted_attrs().shape)};
}

Tensors batch_permute(const BatchCall& b) {
  Dims order = b.shifted_attrs().dims;
  order.insert(0, 0);
  return {permute(b.inputs[0], order)};
}

Tensors batch_broadcast(const BatchCall& b) {
  return {broadcast_to(b.aligned(0, rank(b.attrs.shape)), b.shifted_attrs().shape)};
}

}  // namespace

Ops view_ops() {
  return {
      {.name = "reshape",
       .function = {"x, shape", bind<reshape>(), sparse_forms::reshape},
       .primitive = {
           .view =
               [](const Array& x, const Attrs& a) {
                 const std::optional<Shape> strides = reshaped_strides(x, a.shape);
                 return strides ? x.view(a.shape, *strides) : Array();
               },
           .backward = [](RuleCall& r) { r.give(0, reshape(r.grad(), r.input_shape(0))); },
           .forward =
               [](const RuleCall& r, Inputs tangents) {
                 return Tensors{reshape(tangents[0], r.attrs().shape)};
               },
           .batch = batch_reshape,
           .reach = reach_in_place,
           .proportional = 1}},
      {.name = "permute",
       .function = {"x, dims", bind<permute>()},
       .primitive = {.view = [](const Array& x,
                                const Attrs& attrs) { return permuted(x, attrs.dims); },
                     .backward = permute_rule,
                     .forward = same_op,
                     .batch = batch_permute,
                     .reach = reach_by_moving,
                     .proportional = 1}},
      {.name = "transpose",
       .function = {"x, dim0, dim1", bind<transpose>(), sparse_forms::transpose}},
      {.name = "broadcast_to",
       .function = {"x, size", bind<broadcast_to>()},
       .primitive = {.view = [](const Array& x,
                                const Attrs& attrs) { return broadcast(x, attrs.shape); },
                     .backward = pass_on,
                     .forward = same_tangent,
                     .batch = batch_broadcast,
                     .reach = reach_in_place}},
      {.name = "slice",
       .function = {"x, dim, start=None, end=None, step=1",
                    bind([](const Tensor& x, int64_t dim, std::optional<int64_t> start,
                            std::optional<int64_t> end, int64_t step) {
                      return slice(x, dim, start.value_or(0), end.value_or(x.size(dim)), {step});
                    }),
                    sparse_forms::slice},
       .primitive = {
           .view = [](const Array& x, const Attrs& attrs) { return sliced(x, attrs.windows[0]); },
           .backward = [](RuleCall& r) { r.give_window(0, r.grad(), r.attrs().windows[0]); },
           .forward = same_op,
           .batch = batch_in_front,
           .reach = reach_by_moving,
           .proportional = 1}},
      // Zeros of `attrs.shape`, with each input added into its window.
      building_block({.name = "unslice",
                      .function = {"x, dim, start, size", bind<unslice>()},
                      .primitive = {.check = check_reshaping,
                                    .backward = windows_rule,
                                    .forward = windows_forward,
                                    .batch = batch_in_front,
                                    .reach = reach_windows,
                                    .fusing = {Fusing::kPad}}}),
      {.name = "cat",
       .function = {"tensors, dim=0", bind<cat>()},
       .traits = kExact,
       .primitive = {.check = check_from_attrs,
                     .backward = windows_rule,
                     .forward = windows_forward,
                     .batch = batch_in_front,
                     .reach = reach_windows,
                     .fusing = {Fusing::kJoin}}},
  };
}

}  // namespace twingrad::detail
