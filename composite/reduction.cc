// The primitive reductions. `prod` is with the other products.
#include "twingrad/autograd/primitives/internal.h"
#include "twingrad/composite/family.h"
#include "twingrad/composite/sparse/forms.h"

namespace twingrad::detail {
namespace {

// A result, or its cotangent, in a shape that broadcasts against the input.
Tensor aligned(const RuleCall& r, const Tensor& reduced) {
  const Shape kept = reduced_shape(r.input_shape(0), r.attrs().dims, true);
  return broadcasts_to(reduced.shape(), kept) ? reduced : reshape(reduced, kept);
}

void sum_rule(RuleCall& r) { r.give(0, broadcast_to(aligned(r, r.grad()), r.input_shape(0))); }

void mean_rule(RuleCall& r) {
  r.give(0, broadcast_to(aligned(r, r.grad() / r.attrs().size), r.input_shape(0)));
}

Tensors mean_composite(Inputs in, const Attrs& attrs) {
  // The mean of nothing is 0 / 0.
  const Tensor total =
      attrs.size == 0 ? sum(in[0], attrs.dims) / 0 : sum(in[0] / attrs.size, attrs.dims);
  return {reshape(total, attrs.shape)};
}

Tensors mean_square_composite(Inputs in, const Attrs& attrs) {
  const Tensor x = in_widest(in[0]);
  return {attrs.size == 0 ? mean(x) : sum(x * (x / attrs.size))};
}

// The elements that equal the result share the gradient. A NaN result came from the NaNs.
void extreme_rule(RuleCall& r) {
  const Tensor& x = r.input(0);
  const Tensor chosen = logical_or(x == aligned(r, r.output()), isnan(x));
  const Tensor ties = sum(chosen, r.attrs().dims, {.keepdim = true});
  r.give(0, where(chosen, widened(aligned(r, r.grad())) / ties, 0));
}

template <Tensor (*Reduce)(const Tensor&, const Dims&, const ReduceOptions&)>
Op extreme(const char* name, Fold fold) {
  return {.name = name,
          .function = {"x, dim=None, keepdim=False", bind<reduce_with<Reduce>>()},
          .traits = kExact,
          .dtypes = kOrdered,
          .primitive = {.check = check_reshaping,
                        .saves = save_everything,
                        .backward = extreme_rule,
                        .batch = batch_along,
                        .reach = reach_over_dims,
                        .fusing = {Fusing::kFold, fold}}};
}

Tensors batch_mean_square(const BatchCall& b) {
  if (b.attrs.size == 0) return {};
  const Tensor x = in_widest(reshape(b.inputs[0], {b.size, b.attrs.size}));
  return {cast(sum(x * (x / b.attrs.size), 1), b.inputs[0].dtype())};
}

}  // namespace

Ops reduction_ops() {
  return {
      {.name = "sum",
       .function = {kTypedReduction, bind<reduce_in<sum>>(), sparse_forms::sum},
       .traits = kSumming,
       .primitive = {.check = check_reshaping,
                     .backward = sum_rule,
                     .forward = same_op,
                     .batch = batch_in_front,
                     .reach = reach_over_dims,
                     .fusing = {Fusing::kFold, Fold::kSum}}},
      {.name = "sum_to", .function = {"x, size", bind<sum_to>()}},
      {.name = "mean",
       .function = {kTypedReduction, bind<reduce_in<mean>>()},
       .dtypes = kInexact,
       .primitive = {.check = check_reshaping,
                     .composite = mean_composite,
                     .backward = mean_rule,
                     .forward = same_op,
                     .batch = batch_along,
                     .reach = reach_over_dims,
                     .fusing = {.kind = Fusing::kFold, .fold = Fold::kSum, .averages = true}}},
      building_block(
          {.name = "mean_square",
           .function = {"x", bind<mean_square>()},
           .dtypes = kFloats,
           .primitive = {.check = check_reshaping,
                         .composite = mean_square_composite,
                         .saves = save_inputs,
                         .backward =
                             [](RuleCall& r) {
                               r.give(0, chain_mul(
                                             r.grad() / (static_cast<double>(r.attrs().size) / 2),
                                             r.input(0)));
                             },
                         .batch = batch_mean_square,
                         .fusing = {.kind = Fusing::kFold, .averages = true, .squares = true}}}),
      extreme<amax>("amax", Fold::kMax),
      extreme<amin>("amin", Fold::kMin),
  };
}

}  // namespace twingrad::detail
