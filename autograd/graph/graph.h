// A snapshot of a function, which can be printed, called and differentiated:
//
//   Graph graph(f, {x, y});
//   std::cout << graph;
//   std::vector<Tensor> results = graph({other_x, other_y});
//
// A call runs none of the function's C++, so numbers and branches stay as they were. Captured
// tensors are read afresh, and random ops draw afresh. The ops are fused as by `compile`.
#pragma once

#include <iosfwd>
#include <memory>
#include <string>
#include <vector>

#include "twingrad/autograd/function.h"

namespace twingrad {
class Graph {
 public:
  /// Runs `f` once. It may not read a value on the host that depends on its arguments, write to a
  /// tensor that it did not make, or leave one behind.
  Graph(const Function& f, const std::vector<Tensor>& examples);

  /// The arguments have the shapes and dtypes of the examples.
  std::vector<Tensor> operator()(const std::vector<Tensor>& arguments) const;

  friend std::string to_string(const Graph& graph);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

/// One line for each op.
std::string to_string(const Graph& graph);
std::ostream& operator<<(std::ostream& out, const Graph& graph);

}  // namespace twingrad
