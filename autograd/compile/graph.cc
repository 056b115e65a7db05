#include "twingrad/autograd/compile/graph.h"

#include <algorithm>
#include <ostream>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/compile/record/recorder.h"
#include "twingrad/autograd/compile/run/pool.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/graph/recorder.h"
#include "twingrad/autograd/op/checks.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad {

using namespace detail;

namespace {

using namespace compiler;

// The program for a graph's kernels, which a call that needs no tape can run without recording them
// again.
class Replay {
 public:
  /// Empty if the kernels cannot all be put off, or differ from run to run.
  std::optional<std::vector<Tensor>> run(const Equations& equations,
                                         const std::vector<Tensor>& arguments) {
    if (!is_current(equations, arguments)) build(equations, arguments);
    if (!program_) return {};
    std::vector<Array>& arrays = transcript_.given.arrays;
    const absl::Cleanup let_go = [&] {
      for (const Source& source : sources_) arrays[source.buffer] = Array();
      kept_.clear();
    };
    for (const auto& [buffer, argument, offset] : sources_) {
      const Array& x = array_of(arguments[argument]);
      arrays[buffer] = offset == 0 ? x : x.view({}, {}, offset);
    }
    program_->run(transcript_.given, workspace_, kept_);

    std::vector<Tensor> results;
    results.reserve(transcript_.results.size());
    for (const auto& result : transcript_.results)
      results.push_back(result ? make_tensor(part_of(kept_[result->kept], result->geometry))
                               : Tensor());
    return results;
  }

 private:
  struct Source {
    std::size_t buffer;
    std::size_t argument;
    std::int64_t offset;
  };

  static Array part_of(const Array& whole, const Geometry& part) {
    return part.shape == whole.shape() ? whole : whole.view(part.shape, part.strides, part.offset);
  }

  // `Module::to` gives a captured tensor another array.
  bool is_current(const Equations& equations, const std::vector<Tensor>& arguments) const {
    const auto is_unchanged = [&](const std::pair<ValueId, Array>& captured) {
      return array_of(equations.values[captured.first].constant).id() == captured.second.id();
    };
    return is_built_ && std::all_of(captured_.begin(), captured_.end(), is_unchanged) &&
           std::equal(arguments.begin(), arguments.end(), devices_.begin(),
                      [](const Tensor& x, Device device) { return x.device() == device; });
  }

  void build(const Equations& equations, const std::vector<Tensor>& arguments) {
    is_built_ = false;
    program_.reset();
    captured_.clear();
    devices_.clear();
    sources_.clear();
    HashSet<const void*> handles;
    for (ValueId id = 0; id < std::ssize(equations.values); ++id) {
      const GraphValue& value = equations.values[id];
      if (value.constant.defined() && value.is_captured &&
          !TensorImpl::of(value.constant).unique() &&
          handles.insert(TensorImpl::of(value.constant).get()).second)
        captured_.emplace_back(id, array_of(value.constant));
    }
    for (const Tensor& x : arguments) devices_.push_back(x.device());
    const auto is_random = [](const Equation& equation) { return equation.op->has(kRandom); };
    if (!has_custom_op(equations) &&
        std::none_of(equations.list.begin(), equations.list.end(), is_random))
      transcribe_for(equations, arguments);
    is_built_ = true;
  }

  // The stand-ins are copies, so that no other input shows their storage.
  void transcribe_for(const Equations& equations, const std::vector<Tensor>& arguments) {
    const OwnGradMode no_grad(false);
    std::vector<Tensor> stand_ins;
    for (const Tensor& x : arguments) stand_ins.push_back(clone(x));
    std::optional<Transcript> found = transcribe([&] { return run_once(equations, stand_ins); });
    if (!found) return;
    transcript_ = std::move(*found);
    std::vector<Array>& arrays = transcript_.given.arrays;
    for (std::size_t id = 0; id < arrays.size(); ++id) {
      for (std::size_t i = 0; i < stand_ins.size() && arrays[id].defined(); ++i) {
        if (arrays[id].storage_id() == array_of(stand_ins[i]).storage_id())
          sources_.push_back({id, i, std::exchange(arrays[id], {}).offset()});
      }
    }
    program_.emplace(Schedule(transcript_.record, transcript_.given.numbers, nullptr));
  }

  bool is_built_ = false;
  std::vector<std::pair<ValueId, Array>> captured_;
  std::vector<Device> devices_;
  Transcript transcript_;
  std::vector<Source> sources_;
  std::optional<Program> program_;
  Workspace workspace_;
  std::vector<Array> kept_;
};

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
