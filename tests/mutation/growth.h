// Makes a large call of an op from its small samples, knowing nothing else of the op.
#pragma once

#include "twingrad/verify/samples/sample.h"

namespace twingrad::mutation {

/// The position, among the call's tensors, of the largest one that has a gradient, or -1.
int variable_in(const detail::List& call);

/// A call whose largest tensor has up to about `elements`. It is empty if no sample has anything to
/// differentiate, and small if the op refuses to grow.
detail::List grown_call(const detail::Op& op, DType dtype, std::int64_t elements,
                        std::uint64_t seed);

}  // namespace twingrad::mutation
