// Ops that compare elements. NaN ranks above every number, and equal elements keep their order.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/autograd/primitives/reduction.h"

namespace twingrad {

/// `auto [values, indices] = sort(x);`. Each value's gradient goes to the element at its index.
struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

struct SortOptions {
  bool descending = false;
};

struct TopkOptions {
  bool largest = true;
};

struct SearchsortedOptions {
  /// Gives the position after equal elements rather than before them.
  bool right = false;
  /// For a sequence that is not in order: its `argsort`.
  Tensor sorter{};
};

struct UniqueOptions {
  /// Compares whole slices along this dim, in lexicographic order, rather than elements.
  std::optional<std::int64_t> dim{};
};

struct Unique {
  Tensor values;
  /// For each element or slice of the input, its position in `values`.
  Tensor inverse;
  Tensor counts;
};

/// The first NaN, or else the first extreme. With no dim, a position in the flattened tensor.
Tensor argmax(const Tensor& x, std::optional<std::int64_t> dim = {},
              const ReduceOptions& options = {});
Tensor argmin(const Tensor& x, std::optional<std::int64_t> dim = {},
              const ReduceOptions& options = {});

ValuesAndIndices max(const Tensor& x, std::int64_t dim, const ReduceOptions& options = {});
ValuesAndIndices min(const Tensor& x, std::int64_t dim, const ReduceOptions& options = {});
/// Of all elements, as `amax` and `amin`.
Tensor max(const Tensor& x);
Tensor min(const Tensor& x);

Tensor argsort(const Tensor& x, std::int64_t dim = -1, const SortOptions& options = {});
ValuesAndIndices sort(const Tensor& x, std::int64_t dim = -1, const SortOptions& options = {});
/// The `k` largest, in falling order.
ValuesAndIndices topk(const Tensor& x, std::int64_t k, std::int64_t dim = -1,
                      const TopkOptions& options = {});

/// The `k`-th smallest, counted from 1.
ValuesAndIndices kthvalue(const Tensor& x, std::int64_t k, std::int64_t dim = -1,
                          const ReduceOptions& options = {});
/// The lower of two middle elements, or else the first NaN.
ValuesAndIndices median(const Tensor& x, std::int64_t dim, const ReduceOptions& options = {});
/// Of all elements. Those that equal it share the gradient.
Tensor median(const Tensor& x);

/// Where each value would go to keep the last dim of `sorted` in order. A `sorted` of rank 2 or
/// more has a line for each line of `values`.
Tensor searchsorted(const Tensor& sorted, const Operand& values,
                    const SearchsortedOptions& options = {});

/// The distinct elements in rising order, on no tape. Each NaN is distinct.
Tensor unique(const Tensor& x, const UniqueOptions& options = {});
Unique unique_all(const Tensor& x, const UniqueOptions& options = {});

}  // namespace twingrad
