#include "twingrad/autograd/primitives/groups.h"

#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/primitives/binary.h"
#include "twingrad/autograd/primitives/shape.h"
#include "twingrad/autograd/tape/rule_call.h"

namespace twingrad::detail {
namespace {

Groups grouped(const Op& op, const Tensor& index, const Attrs& attrs) {
  Tensors parts = call_all(op, {index}, attrs);
  parts.resize(3);
  return {parts[0], parts[1], parts[2]};
}

}  // namespace

Groups Groups::by_index(const Tensor& index, std::int64_t size) {
  return grouped(op<"group_by">(), index, {.size = size, .shape = {index.numel()}});
}

Groups Groups::unsorted(const Tensor& index, std::int64_t size) {
  return grouped(op<"group_by">(), index, {.size = size, .shape = {0}});
}

Groups Groups::by_sorted_index(const Tensor& index, std::int64_t size) {
  return grouped(op<"group_by_sorted">(), index, {.size = size});
}

Groups Groups::by_pointers(const Tensor& indptr, std::int64_t rows) {
  return grouped(op<"group_by_pointers">(), indptr, {.size = rows});
}

Groups Groups::of(Inputs inputs) {
  const std::size_t end = inputs.size();
  return {inputs[end - 3], inputs[end - 2], inputs[end - 1]};
}

Groups Groups::of(const RuleCall& r) {
  const std::size_t end = r.input_count();
  return {r.input(end - 3), r.input(end - 2), r.input(end - 1)};
}

Tensor Groups::sizes() const { return slice(bounds, 1, 1, 2) - slice(bounds, 1, 0, 1); }

Tensors Groups::apply(const Op& op, Inputs values) const {
  BorrowedList<Tensor> inputs;
  inputs.append(values.begin(), values.end());
  for (const Tensor* part : {&keys, &bounds, &order}) inputs.emplace_back(*part);
  return call_all(op, inputs);
}

Tensor Groups::sum(const Tensor& x) const { return std::move(apply(op<"group_sum">(), {x})[0]); }
Tensor Groups::spread(const Tensor& y) const {
  return std::move(apply(op<"group_spread">(), {y})[0]);
}

}  // namespace twingrad::detail
