// What the files of linear algebra share.
#pragma once

#include "twingrad/composite/family.h"
#include "twingrad/composite/linalg/decompositions.h"
#include "twingrad/composite/shape.h"

namespace twingrad::detail {

void require_square(const Shape& a);
/// Refuses anything but floating or complex matrices, and gives them in float64 or complex128.
Tensor wide_matrices(const Tensor& a);
/// Like the first input, which must be square.
Specs check_square(Inputs in, const Attrs& attrs);
/// Each matrix of a batch is one block.
Blocks reach_by_matrix(const ReachCall& r);

inline Tensor as_matrices(const Tensor& numbers) { return unsqueeze(unsqueeze(numbers, -1), -1); }
inline Tensor identity_for(const Tensor& a) { return eye(a.size(-1), {a.dtype(), a.device()}); }
/// For a square matrix.
inline Tensor on_diagonal(const Tensor& a) {
  return positions(a.size(-1), a) == unsqueeze(positions(a.size(-1), a), 1);
}
inline Tensor main_diagonal(const Tensor& a) { return diagonal(a, {0, -2, -1}); }

/// Calls an op that solves a x = b, where the batches broadcast. One matrix takes a whole batch of
/// b as more columns.
Tensor solve_by(const Op& op, const Tensor& a, const Tensor& b, const Attrs& attrs);
/// The parts of such an op's record, for its `rule`.
Primitive solving(void (*rule)(RuleCall&));

/// For results that a user gets in `dtype`: the share of the largest value below which two values
/// count as one.
inline double coincidence(DType dtype) { return std::pow(epsilon(dtype), 0.75); }

/// The reduced `svd` in float64 or complex128, with vectors of any phase. `dtype` is the user's.
SvdFactors thin_svd(const Tensor& a, DType dtype);

}  // namespace twingrad::detail
