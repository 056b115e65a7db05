// `vmap(f, xs)` is the loop `stack({f(xs[0]), f(xs[1]), ...})`, computed by batched ops:
//
//   auto gradient = [&](const Tensor& x) { return grad(loss(x), weight); };
//   Tensor per_sample = vmap(gradient, xs);
//
// `f` runs once, and its ops are then repeated for the whole batch. So it may not branch on a
// mapped value, or write to a tensor that it did not make. A random op draws for each sample.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {

struct VmapOptions {
  /// For each input, the dim to map over, or `std::nullopt` if all samples share the input. By
  /// default it is dim 0 of each.
  std::vector<std::optional<std::int64_t>> in_dims{};
};

/// The samples run along dim 0 of each result.
Tensor vmap(const Function& f, const Tensor& xs, const VmapOptions& options = {});
std::vector<Tensor> vmap(const Function& f, const std::vector<Tensor>& inputs,
                         const VmapOptions& options = {});
std::vector<Tensor> vmap(const Function& f, std::initializer_list<Tensor> inputs,
                         const VmapOptions& options = {});
/// A sparse input is shared, or mapped over one of its dense dims. The results are dense.
std::vector<Tensor> vmap(const Function& f, const MixedList& inputs,
                         const VmapOptions& options = {});

}  // namespace twingrad
