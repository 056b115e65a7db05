// What the ops on grids share. Their input is [samples, channels, grid...].
#pragma once

#include <vector>

#include "twingrad/composite/family.h"

namespace twingrad::detail {

/// A number for each of the `count` dims of a grid, from one or from `count`.
Shape for_each_dim(const char* name, const Dims& given, std::int64_t count, std::int64_t least);
/// The sizes of the last `count` dims. Refuses any rank but [channels, grid...], with or without
/// samples.
Shape grid_of(const Tensor& x, std::int64_t count);
/// How far a kernel reaches with its dilation. Refuses one that does not fit the padded size.
std::int64_t span_within(std::int64_t padded, std::int64_t kernel, std::int64_t dilation);

/// A linear map along one dim: output o is the sum over k of `weights[k, o] x[sources[k, o]]`.
class Taps {
 public:
  Taps(std::int64_t per_output, std::int64_t outputs);

  void set(std::int64_t k, std::int64_t o, std::int64_t source, double weight = 1);
  /// The elements that the taps read, with k and o in place of `dim`, which is wrapped.
  Tensor read(const Tensor& x, std::int64_t dim) const;
  Tensor apply(const Tensor& x, std::int64_t dim) const;

 private:
  Shape shape_;
  std::vector<std::int64_t> sources_;
  std::vector<double> weights_;
};

}  // namespace twingrad::detail
