// The two linear maps that a recorded tape stands for, vᵀJ and Jv, and the higher derivatives
// along a line.
#pragma once

#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/tape/sweep.h"

namespace twingrad::detail {

/// Whether it is a floating or complex tensor.
bool can_vary(const Tensor& x);
TensorVector those_on_tape(TensorVector tensors);
/// Refuses `vectors` that are not shaped like the tensors `of`, one for one.
void require_one_each(const TensorVector& vectors, const char* name, const TensorVector& of,
                      const char* role);

/// Like `grad`, for any outputs and inputs: those on no tape contribute, or get, zeros, and integer
/// ones an undefined tensor. The tape is retained.
TensorVector pull_back(const TensorVector& outputs, const TensorVector& inputs,
                       const TensorVector& cotangents, bool create_graph,
                       Hooks hooks = Hooks::kRun);
/// Jv, with the same conventions. An undefined tangent is zero.
TensorVector push_forward(const TensorVector& outputs, const TensorVector& inputs,
                          const TensorVector& tangents, bool create_graph);
/// Derivatives 1 to `order` of y along the line x + t v.
TensorVector derivatives_along(const Tensor& y, const Tensor& x, const Tensor& v, int order,
                               bool create_graph);

/// Whether `push_forward` is sure to apply the Jacobian whose rows `pull_back` gives. It is not if
/// a hook, or a custom backward without a `jvp`, lies on the way.
bool may_push_forward(const TensorVector& outputs, const TensorVector& inputs);

}  // namespace twingrad::detail
