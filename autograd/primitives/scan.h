// Running sums, running products and first-order recurrences. Their derivatives of every order are
// exact at zeros, and cost O(n). Bool and integers give int64.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct ScanOptions {
  /// Leaves each element out of its own result, so that the first result is 0, or 1 for a product.
  bool exclusive = false;
  /// Runs from the last element to the first.
  bool reverse = false;
  /// The elements are cast to this first, and the result has it.
  std::optional<DType> dtype{};
};

struct LinearScanOptions {
  bool reverse = false;
};

Tensor cumsum(const Tensor& x, std::int64_t dim, const ScanOptions& options = {});
Tensor cumprod(const Tensor& x, std::int64_t dim, const ScanOptions& options = {});

/// h[0] = b[0], and h[i] = a[i] h[i-1] + b[i]. `a` and `b` broadcast.
Tensor linear_scan(const Tensor& a, const Tensor& b, std::int64_t dim,
                   const LinearScanOptions& options = {});

}  // namespace twingrad
