// An op's *reach* says which elements of its outputs an element of an input can affect, whatever
// the values. It puts the elements of both into numbered blocks: an output depends on the inputs in
// its block. An elementwise op needs no such rule, and one with a composite takes that one's. Any
// other op without a rule has a single block, which is never wrong.
#pragma once

#include "twingrad/autograd/op/op.h"

namespace twingrad::detail {

/// int64 numbers on the CPU that broadcast to the input's and the output's shape. Block 0 affects
/// nothing. An undefined tensor stands for `numbered` of that shape.
struct Blocks {
  Tensor of_input{};
  Tensor of_output{};
};

struct ReachCall {
  const Shape& input_shape() const { return shapes[input]; }
  /// `numbered(output_shape)`, made once for all the inputs.
  const Tensor& numbered_output() const;

  const Op& op;
  const Attrs& attrs;
  const std::vector<Shape>& shapes;
  /// The inputs that are neither floating nor dependent on the argument, on the CPU.
  const Tensors& indices;
  const Shape& output_shape;
  std::size_t input = 0;
  mutable Tensor output_numbers{};
};

/// 1, 2, 3, ... in row-major order.
Tensor numbered(const Shape& shape);

/// Each element stays in its place in row-major order, or is broadcast.
Blocks reach_in_place(const ReachCall& r);
Blocks reach_nothing(const ReachCall& r);
/// The op copies elements of its first input, perhaps those at the index that is its second.
Blocks reach_by_moving(const ReachCall& r);
/// It adds them where `adjoint`, which is such an op, takes them from.
Blocks reach_by_adjoint(const ReachCall& r, const Op& adjoint);
/// It reduces `attrs.dims`.
Blocks reach_over_dims(const ReachCall& r);
/// It works on each line along `attrs.dim`.
Blocks reach_along_dim(const ReachCall& r);
/// Each slice along these dims of the input is a block, as is the output's slice in that place.
Blocks reach_along(const ReachCall& r, const Dims& dims);

template <Name Adjoint>
Blocks reach_back(const ReachCall& r) {
  return reach_by_adjoint(r, op<Adjoint>());
}

}  // namespace twingrad::detail
