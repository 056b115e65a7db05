#include "twingrad/autograd/graph/graph.h"

#include <ostream>

#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad {

using namespace detail;

// Any later call may be differentiated, so an inner transform must find that its results are.
Graph::Graph(const Function& f, const std::vector<Tensor>& examples) {
  const CallScope scope("Graph");
  const OwnGradMode recording(true);
  std::vector<Tensor> variables;
  variables.reserve(examples.size());
  for (const Tensor& x : examples)
    variables.push_back(as_constant(x).requires_grad_(is_differentiable(x.dtype())));
  equations_ = std::make_shared<Equations>(record(f, variables, Recording::kEverything));
}

std::vector<Tensor> Graph::operator()(const std::vector<Tensor>& arguments) const {
  const CallScope scope("Graph");
  if (arguments.size() != equations_->arguments.size()) {
    fail(ErrorCode::kInvalidArgument, "it takes ", equations_->arguments.size(), " arguments, got ",
         arguments.size());
  }
  std::vector<Tensor> dense;
  for (const Tensor& x : arguments) {
    const GraphValue& example = equations_->values[equations_->arguments[dense.size()]];
    require_like(text("argument ", dense.size()).c_str(), x, example.shape, example.dtype);
    dense.push_back(contiguous(x));
  }
  require_independent(*equations_, arguments);
  return run_once(*equations_, dense);
}

std::string to_string(const Graph& graph) { return to_string(*graph.equations_); }

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace twingrad
