// Forward mode through one node of the tape. A *tangent* is the derivative of a value along a line
// through the inputs, and an undefined one is zero. An op's rule comes from the first of these
// that applies:
//
//   its own `forward`   A linear op is its own rule.
//   `kBilinear`         Leibniz's rule.
//   real, elementwise   The Jacobian is diagonal, so the backward rule serves.
//   anything else       The backward rule is linear in its cotangents, and is transposed.
//
// Each reads only what the node has saved, so forward and reverse mode agree at singular points.
#pragma once

#include <vector>

#include "absl/functional/function_ref.h"
#include "twingrad/autograd/tape/rule_call.h"

namespace twingrad::detail {

/// A node, and the one that holds its saved values: itself, unless it was recomputed.
struct HeldNode {
  Node& node;
  Node& holder;
};

/// The tangents of the outputs, from those of the inputs, as `like_output` gives them.
Tensors tangents_through(const HeldNode& held, const Tensors& tangents, bool is_wide = false);
/// In the output's shape and dtype or, if `is_wide`, in float32 where that is a half type.
Tensor like_output(const Node::Output& y, const Tensor& tangent, bool is_wide = false);

/// For tangents, of which either may be undefined.
void add_term(Tensor& sum, const Tensor& term);

/// Whether the node is a real elementwise op.
bool is_diagonal(const Node& node);
/// For such a node: `tangent` times the slope of output k in input i, which is not broadcast to the
/// output's shape.
Tensor times_slope(const HeldNode& held, std::size_t i, std::size_t k, const Tensor& tangent);

/// In a backward pass, a slope of 0 makes a cotangent of 0, which absorbs an infinite slope before
/// it, as in exp(-x / t) at t = 0. For the same answer, forward mode must look at each slope. So
/// `passes` runs without that first, and again with it if a result has a NaN.
std::vector<Tensor> with_zero_slopes(absl::FunctionRef<std::vector<Tensor>()> passes);

/// Whether the op is a linear function of these inputs, plus a term that does not depend on them.
bool is_affine_in(const Op& op, InputMask inputs);

/// The `forward` of an op that is linear in its first input, and saves the others.
Tensors same_op(const RuleCall& r, Inputs tangents);
/// That of a cast or a broadcast, since the engine gives a tangent its output's dtype and shape.
inline Tensors same_tangent(const RuleCall& /*r*/, Inputs tangents) { return {tangents[0]}; }

}  // namespace twingrad::detail
