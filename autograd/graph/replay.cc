#include "twingrad/autograd/graph/replay.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/graph/interpreter.h"
#include "twingrad/autograd/primitives/creation.h"

namespace twingrad::detail {

using namespace compiler;

namespace {

Array result_in(const Array& whole, const Geometry& part) {
  return part.shape == whole.shape() ? whole : whole.view(part.shape, part.strides, part.offset);
}

}  // namespace

std::optional<std::vector<Tensor>> Replay::run(const Equations& equations,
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
    results.push_back(result ? make_tensor(result_in(kept_[result->kept], result->geometry))
                             : Tensor());
  return results;
}

// `Module::to` gives a captured tensor another array.
bool Replay::is_current(const Equations& equations, const std::vector<Tensor>& arguments) const {
  const auto is_unchanged = [&](const std::pair<ValueId, Array>& captured) {
    return array_of(equations.values[captured.first].constant).id() == captured.second.id();
  };
  return is_built_ && std::all_of(captured_.begin(), captured_.end(), is_unchanged) &&
         std::equal(arguments.begin(), arguments.end(), devices_.begin(),
                    [](const Tensor& x, Device device) { return x.device() == device; });
}

void Replay::build(const Equations& equations, const std::vector<Tensor>& arguments) {
  is_built_ = false;
  program_.reset();
  captured_.clear();
  devices_.clear();
  sources_.clear();
  HashSet<const void*> handles;  // One that only the graph holds cannot change.
  for (ValueId id = 0; id < std::ssize(equations.values); ++id) {
    const GraphValue& value = equations.values[id];
    if (value.constant.defined() && value.is_captured && !TensorImpl::of(value.constant).unique() &&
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
void Replay::transcribe_for(const Equations& equations, const std::vector<Tensor>& arguments) {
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

}  // namespace twingrad::detail
