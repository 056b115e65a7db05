#pragma once

namespace twingrad {

/// How a matrix's upper triangle follows from its lower one: not at all, or as its transpose, the
/// negative of that, or its conjugate.
enum class Symmetry { kGeneral, kSymmetric, kSkewSymmetric, kHermitian };

}  // namespace twingrad
