#include "twingrad/autograd/graph/graph.h"

#include <algorithm>
#include <ostream>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/compile/run/pool.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/graph/replay.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad {

using namespace detail;

namespace {

using compiler::Pool;

// The arguments and constants for which a result has a derivative.
std::vector<ValueId> variables_of(const Equations& equations) {
  std::vector<bool> is_variable(equations.values.size());
  const auto mark = [&](const auto& ids, bool value) {
    for (const ValueId id : ids) {
      if (id != kNoValue) is_variable[id] = value;
    }
  };
  mark(equations.results, true);
  for (const Equation& equation : equations.list) {
    if (!equation.is_stopped) mark(equation.inputs, true);
  }
  for (const Equation& equation : equations.list) mark(equation.outputs, false);
  std::vector<ValueId> ids;
  for (ValueId id = 0; id < std::ssize(is_variable); ++id) {
    if (is_variable[id]) ids.push_back(id);
  }
  return ids;
}

}  // namespace

struct Graph::State {
  explicit State(Equations recorded) : equations(std::move(recorded)) {}

  // Whether anything needs to see the ops: the tape, an observer or a compiled function.
  bool is_watched(const std::vector<Tensor>& arguments) const {
    if (thread_state.observer != nullptr || thread_state.deferral != nullptr ||
        thread_state.path != Backward::kKernel)
      return true;
    return thread_state.grad_enabled &&
           std::any_of(variables.begin(), variables.end(), [&](ValueId id) {
             const Tensor& constant = equations.values[id].constant;
             return on_tape(constant.defined() ? constant : arguments[id]);
           });
  }

  const Equations equations;
  const std::vector<ValueId> variables = variables_of(equations);
  const Compiled<decltype(&run_once)> interpreted = compile(&run_once);
  Pool<Replay> replays;
};

// Any later call may be differentiated, so an inner transform must find that its results are.
Graph::Graph(const Function& f, const std::vector<Tensor>& examples) {
  const CallScope scope("Graph");
  const OwnGradMode recording(true);
  std::vector<Tensor> variables;
  variables.reserve(examples.size());
  for (const Tensor& x : examples)
    variables.push_back(as_constant(x).requires_grad_(is_differentiable(x.dtype())));
  state_ = std::make_shared<State>(record(f, variables, Recording::kEverything));
}

std::vector<Tensor> Graph::operator()(const std::vector<Tensor>& arguments) const {
  const CallScope scope("Graph");
  const Equations& equations = state_->equations;
  if (arguments.size() != equations.arguments.size()) {
    fail(ErrorCode::kInvalidArgument, "it takes ", equations.arguments.size(), " arguments, got ",
         arguments.size());
  }
  std::vector<Tensor> dense;
  for (const Tensor& x : arguments) {
    const GraphValue& example = equations.values[equations.arguments[dense.size()]];
    if (x.shape() != example.shape || x.dtype() != example.dtype)
      require_like(text("argument ", dense.size()).c_str(), x, example.shape, example.dtype);
    dense.push_back(contiguous(x));
  }
  require_independent(equations, arguments);
  if (!state_->is_watched(arguments)) {
    if (auto results = Pool<Replay>::Lease(state_->replays)->run(equations, dense))
      return std::move(*results);
  }
  return state_->interpreted(equations, dense);
}

std::string to_string(const Graph& graph) { return to_string(graph.state_->equations); }

std::ostream& operator<<(std::ostream& out, const Graph& graph) { return out << to_string(graph); }

}  // namespace twingrad
