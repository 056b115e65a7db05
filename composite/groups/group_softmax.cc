// softmax and its relatives over groups of rows, with the dense ops' formulas.

#include "twingrad/composite/groups/group_rows.h"

namespace twingrad::detail {
namespace {

Tensor total_at_rows(const Groups& groups, const Tensor& x) { return groups.spread(groups.sum(x)); }

Tensor below_peak(const Groups& groups, const Tensor& x) {
  return x - groups.spread(group_peak(groups, x));
}

Tensors softmax_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor terms = exp(below_peak(Groups::of(in), in[0]));
  return {terms / total_at_rows(Groups::of(in), terms)};
}

Tensors softmax_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& g = in[0];
  const Tensor& y = in[1];
  return {chain_mul(g - total_at_rows(Groups::of(in), chain_mul(g, y)), y)};
}

Tensors log_softmax_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor shifted = below_peak(Groups::of(in), in[0]);
  return {shifted - log(total_at_rows(Groups::of(in), exp(shifted)))};
}

Tensors log_softmax_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Tensor& g = in[0];
  const Tensor& y = in[1];
  return {g - chain_mul(total_at_rows(Groups::of(in), g), exp(y))};
}

Tensors logsumexp_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Tensor peak = group_peak(groups, in[0]);
  const Tensor shift = where(isinf(peak), 0, peak);
  const Tensor total = groups.sum(exp(in[0] - groups.spread(shift)));
  return {log(where(groups.sizes() == 0, 1, total)) + shift};
}

Tensors logsumexp_grad_composite(Inputs in, const Attrs& /*attrs*/) {
  const Groups groups = Groups::of(in);
  const Tensor peak = groups.spread(group_peak(groups, in[1]));
  const Tensor is_empty = peak == -INFINITY;
  const Tensor logits = where(is_empty, 0, limit_logits(in[1], peak));
  return {chain_mul(where(is_empty, 0, groups.spread(in[0])),
                    groups.apply(op<"group_softmax">(), {logits})[0])};
}

template <Name GradName, bool FromOutput>
void rule(RuleCall& r) {
  r.give(0, std::move(Groups::of(r).apply(op<GradName>(),
                                          {r.grad(), FromOutput ? r.output() : r.input(0)})[0]));
}

}  // namespace

Ops group_softmax_ops() {
  using enum Per;
  return {
      on_groups<save_output, kRow, kRow>("group_softmax", "x, index, size", kFloats,
                                         softmax_composite, rule<"group_softmax_grad", true>),
      on_groups<save_nothing, kRow, kRow, kRow>("group_softmax_grad", "g, y, index, size", kFloats,
                                                softmax_grad_composite, nullptr),
      on_groups<save_output, kRow, kRow>("group_log_softmax", "x, index, size", kFloats,
                                         log_softmax_composite,
                                         rule<"group_log_softmax_grad", true>),
      on_groups<save_nothing, kRow, kRow, kRow>("group_log_softmax_grad", "g, y, index, size",
                                                kFloats, log_softmax_grad_composite, nullptr),
      on_groups<save_inputs, kGroup, kRow>("group_logsumexp", "x, index, size", kFloats,
                                           logsumexp_composite,
                                           rule<"group_logsumexp_grad", false>),
      on_groups<save_nothing, kRow, kGroup, kRow>("group_logsumexp_grad", "g, x, index, size",
                                                  kFloats, logsumexp_grad_composite, nullptr,
                                                  kSaturating),
  };
}

}  // namespace twingrad::detail
