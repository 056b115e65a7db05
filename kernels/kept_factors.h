// What `solve` and its relatives carry in `Attrs::payload`.
#pragma once

#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include "twingrad/core/sparse/matrix.h"

namespace twingrad::detail {

/// Where the first op on some matrices leaves their factors for its derivatives.
struct KeptFactors {
  mutable std::mutex mutex;
  /// The kernels know the type.
  mutable std::shared_ptr<const void> factors;
  /// For a matrix that must be triangular, as a Cholesky factor is.
  std::optional<bool> is_upper;
};

struct SparseSystem : KeptFactors {
  explicit SparseSystem(MatrixPattern square) : matrix(std::move(square)) {}

  MatrixPattern matrix;
};

}  // namespace twingrad::detail
