// How an op on groups becomes a row of the table. Its signature is its values, then an index and a
// size from which the groups are made.
#pragma once

#include "twingrad/autograd/primitives/groups.h"
#include "twingrad/composite/family.h"

namespace twingrad::detail {

/// What the middle dim of a value runs over.
enum class Per { kRow, kGroup };

Specs check_on_groups(Inputs in, std::initializer_list<Per> values, Per result);
Argument invoke_on_groups(const Arguments& arguments);

// group_transforms.cc

Tensors batch_on_groups(const BatchCall& b);
/// For the ops that make `Groups`.
Tensors batch_grouping(const BatchCall& b);
/// A block is one column of one group.
Blocks reach_in_groups(const ReachCall& r, std::initializer_list<Per> values, Per result);

/// `saves` need not mention the groups, which every rule gets.
template <InputMask (*Saves)(InputMask), Per Result, Per... Values>
Op on_groups(const char* name, const char* signature, DTypeSet dtypes,
             decltype(Primitive::composite) composite, void (*backward)(RuleCall&),
             std::uint32_t traits = 0, const Fusing& fusing = {}) {
  constexpr std::size_t kKeys = sizeof...(Values);
  return {
      .name = name,
      .function = {signature, invoke_on_groups},
      .traits = traits | (backward == nullptr ? kBackward : 0U),
      .dtypes = dtypes,
      .primitive = {
          .optional = input_bit(kKeys + 2),
          .check = [](Inputs in,
                      const Attrs& /*attrs*/) { return check_on_groups(in, {Values...}, Result); },
          .composite = composite,
          .saves = [](InputMask required) { return Saves(required) | InputMask{7} << kKeys; },
          .backward = backward,
          .batch = batch_on_groups,
          .reach = [](const ReachCall& r) { return reach_in_groups(r, {Values...}, Result); },
          .fusing = fusing}};
}

inline Op linear_on_groups(Op row) {
  row.primitive.forward = same_op;
  return row;
}

/// The largest of each group, on no tape.
inline Tensor group_peak(const Groups& groups, const Tensor& x) {
  return groups.apply(op<"group_max">(), {as_constant(x)})[0];
}

}  // namespace twingrad::detail
