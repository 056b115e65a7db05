// How an op that reads or writes at the positions in its second input becomes a row of the table.
#pragma once

#include "twingrad/composite/family.h"

namespace twingrad::detail {

/// Each of a pair of adjoints is the other's rule, with the same checked index.
template <Name Adjoint>
void adjoint_rule(RuleCall& r) {
  r.give(0, call(op<Adjoint>(), {r.grad(), r.input(1)},
                 {.dim = r.attrs().dim, .shape = r.input_shape(0)}));
}

inline Op indexing(const char* name, const char* signature, Invoke invoke, DTypeSet dtypes,
                   void (*backward)(RuleCall&), Tensors (*batch)(const BatchCall&),
                   Blocks (*reach)(const ReachCall&), const Fusing& fusing = {}) {
  return {.name = name,
          .function = {signature, invoke},
          .traits = dtypes.contains(kBool) ? kExact : kSumming,
          .dtypes = dtypes,
          .primitive = {.check = check_reshaping,
                        .saves = [](InputMask /*required*/) { return input_bit(1); },
                        .backward = backward,
                        .forward = same_op,
                        .batch = batch,
                        .reach = reach,
                        .fusing = fusing,
                        .proportional = dtypes.contains(kBool) ? 1U : 0U}};
}

}  // namespace twingrad::detail
