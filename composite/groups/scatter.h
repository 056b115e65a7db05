// torch_scatter's reductions by index, with exact derivatives of every order.
//
// A 1-D index lies along `dim`; one of higher rank aligns with the leading dims of the source, and
// broadcasts. An empty group gives 0, or 1 for a product. The bits of a result do not depend on the
// number of threads. An index outside its range is an error before anything is written.
#pragma once

#include <cstdint>
#include <optional>

#include "twingrad/composite/order.h"

namespace twingrad {

enum class Reduce { kSum, kMul, kMean, kMin, kMax };

struct ScatterOptions {
  std::int64_t dim = -1;
  /// Values in the result's shape that take part in the reduction, and win ties. It is not
  /// modified, and gets a gradient. A mean takes none.
  Tensor initial{};
  /// The result's length along `dim`. By default that of `initial`, or the largest index + 1.
  std::optional<std::int64_t> dim_size{};
};

struct ScatterReduceOptions {
  std::int64_t dim = -1;
  Tensor initial{};
  std::optional<std::int64_t> dim_size{};
  Reduce reduce = Reduce::kSum;
};

struct ScatterSoftmaxOptions {
  std::int64_t dim = -1;
  std::optional<std::int64_t> dim_size{};
};

struct ScatterStdOptions {
  std::int64_t dim = -1;
  std::optional<std::int64_t> dim_size{};
  bool unbiased = true;
};

Tensor scatter(const Tensor& src, const Tensor& index, const ScatterReduceOptions& options = {});
Tensor scatter_sum(const Tensor& src, const Tensor& index, const ScatterOptions& options = {});
Tensor scatter_add(const Tensor& src, const Tensor& index, const ScatterOptions& options = {});
/// The gradient never divides, so it is right at zeros.
Tensor scatter_mul(const Tensor& src, const Tensor& index, const ScatterOptions& options = {});
/// The mean of integers rounds down.
Tensor scatter_mean(const Tensor& src, const Tensor& index, const ScatterOptions& options = {});
/// `auto [out, arg] = scatter_max(src, index);`. The first of tied elements wins, and so does the
/// first NaN. Where no element wins, the index is the source's length.
ValuesAndIndices scatter_min(const Tensor& src, const Tensor& index,
                             const ScatterOptions& options = {});
ValuesAndIndices scatter_max(const Tensor& src, const Tensor& index,
                             const ScatterOptions& options = {});

/// A constant or one-element group gives 0, with all derivatives 0.
Tensor scatter_std(const Tensor& src, const Tensor& index, const ScatterStdOptions& options = {});
/// A group of only -inf gives -inf, with all derivatives 0.
Tensor scatter_logsumexp(const Tensor& src, const Tensor& index,
                         const ScatterSoftmaxOptions& options = {});
/// These have the shape of the source.
Tensor scatter_softmax(const Tensor& src, const Tensor& index,
                       const ScatterSoftmaxOptions& options = {});
Tensor scatter_log_softmax(const Tensor& src, const Tensor& index,
                           const ScatterSoftmaxOptions& options = {});

}  // namespace twingrad
