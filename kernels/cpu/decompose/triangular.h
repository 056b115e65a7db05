#pragma once

#include "twingrad/kernels/cpu/decompose/matrices.h"

namespace twingrad::detail::cpu {

/// One triangle of a square matrix that lies by columns, or the transpose of that triangle.
template <class T>
struct Triangle {
  /// Replaces `b` by the x with x `*this` = b.
  void divide(Eigen::Map<Dense<T>> b) const;

  const T* data;
  bool is_upper;
  bool is_transposed = false;
  /// Whether the diagonal is taken as ones.
  bool is_unit = false;
};

}  // namespace twingrad::detail::cpu
