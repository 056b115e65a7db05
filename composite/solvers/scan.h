// A loop that is recorded once, and not unrolled:
//
//   auto step = [&](const Tensor& h, const Tensor& x) {
//     const Tensor next = tanh(matmul(weight, h) + x);
//     return std::pair(next, sum(next));
//   };
//   auto [last, sums] = scan(step, h0, xs);
//
// `step` runs as a fused program, for each slice of `xs` along dim 0. Its derivatives are loops
// too, for the state, the slices and all that it captures. It has the limits of a function for
// `vmap`.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/tensor.h"

namespace twingrad {

struct LoopOptions {
  /// The number of steps, for a loop that has no `xs`.
  std::optional<std::int64_t> length{};
  /// Goes from the last slice to the first. Each output stays at the place of its slice.
  bool reverse = false;
  /// The gradient of n steps keeps about 2 √n states rather than n, and runs each step once more.
  bool checkpoint = false;
};

template <class T>
struct Scanned {
  /// The state after all steps.
  T last;
  /// The steps' outputs, stacked along dim 0.
  T outputs;
};

/// `step(h, x)` returns the next state, which has the shape and dtype of `h`, and perhaps an
/// output.
Scanned<Tensor> scan(const Function& step, const Tensor& h0, const Tensor& xs,
                     const LoopOptions& options = {});
/// For a `step(h)`, and a `length`.
Scanned<Tensor> scan(const Function& step, const Tensor& h0, const LoopOptions& options);

/// `step` takes the states and then the slices, and returns the next states and then any outputs.
Scanned<std::vector<Tensor>> scan(const Function& step, const std::vector<Tensor>& h0,
                                  const std::vector<Tensor>& xs, const LoopOptions& options = {});
Scanned<std::vector<Tensor>> scan(const Function& step, std::initializer_list<Tensor> h0,
                                  const std::vector<Tensor>& xs, const LoopOptions& options = {});

}  // namespace twingrad
