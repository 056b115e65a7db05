// f is recorded like any other code, and its nodes then give up their saved values. So the tape is
// the ordinary one, and captured tensors and higher orders need nothing special.
#include "twingrad/autograd/checkpoint.h"

#include <mutex>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/observe/outside_reads.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/recompute.h"
#include "twingrad/autograd/tape/rule_call.h"
#include "twingrad/core/pending.h"
#include "twingrad/core/random.h"
#include "twingrad/core/runtime/draw_log.h"

namespace twingrad {

using namespace detail;

namespace {

// Finds the nodes that save something.
class Collector final : public Observer {
 public:
  std::vector<Ref<Node>> nodes;

 private:
  void observe(const Call& call) override {
    if (call.inlined) return;
    Node* node = nullptr;
    for (const Tensor& y : call.outputs) {
      if (on_tape(y)) node = edge_of(y).node.get();
    }
    if (node != nullptr && node->has_saved) nodes.push_back(Ref<Node>::share(node));
  }
};

// A node that saves `values`, which an enclosing checkpoint can drop like any others.
Ref<Node> hold(const std::vector<Tensor>& values) {
  static constexpr Op kHold{
      .name = "checkpoint",
      .traits = kMoving,  // So that the values may be on several devices.
      .primitive = {.optional = ~InputMask{0},
                    .view = [](const Array& x, const Attrs& /*attrs*/) { return x; },
                    .saves = save_inputs}};
  std::vector<Tensor> inputs{
      zeros({}, {.dtype = kFloat64, .device = Device::cpu(), .requires_grad = true})};
  inputs.insert(inputs.end(), values.begin(), values.end());
  return edge_of(call(kHold, borrow_all(inputs))).node;
}

void run_what_is_pending() {
  const CallbackScope own_name;
  const CallScope scope("checkpoint");
  PendingWork::run_own();
}

class Checkpoint final : public Recomputable {
 public:
  Checkpoint(const Function& f, const std::vector<Tensor>& inputs)
      : f_(f), path_(thread_state.path) {
    first_sequence = thread_state.clock + 1;
    for (const Tensor& x : inputs) edges_.push_back(on_tape(x) ? edge_of(x) : Edge());
  }

  std::vector<Tensor> run_first(const std::vector<Tensor>& inputs) {
    const DrawScope noted = DrawScope::writing(draws_);
    return f_(inputs);
  }

  /// `values` has the inputs, then the tensors of `reads`.
  void keep(const std::vector<Tensor>& values, OutsideReads reads) {
    last_sequence = thread_state.clock;
    holder_ = hold(values);
    reads_ = std::move(reads);
  }

  void require_fresh(FreshStretches& known) const override {
    const std::lock_guard lock(holder_->lock);
    detail::require_fresh(*holder_, known);
  }

  // Nothing was being recorded the first time, and some code takes other ops if something is. So a
  // recorder gets only the values, as constants.
  std::vector<Ref<Node>> run(Recomputed& recomputed) const override {
    // In one program with the first run, the second would be merged with it, or run beside it.
    run_what_is_pending();
    if (capture() == nullptr) return twins(recomputed);
    std::vector<Ref<Node>> nodes = [&] {
      const Observer::Pause unseen;
      return twins(recomputed);
    }();
    const auto hand_over = [](const Saved& saved) {
      if (saved.array.defined() && !saved.array.is_weak()) capture()->literal(saved.array);
    };
    for (const Ref<Node>& node : nodes) {
      for (const Node::Input& input : node->inputs) hand_over(input.saved);
      for (const Node::Output& output : node->outputs) hand_over(output.saved);
    }
    return nodes;
  }

 private:
  std::vector<Ref<Node>> twins(Recomputed& recomputed) const {
    const Node& holder = recomputed.holder_for(*holder_);
    std::vector<Array> kept;
    for (std::size_t i = 1; i < holder.inputs.size(); ++i)
      kept.push_back(holder.inputs[i].saved.array);
    std::vector<Tensor> inputs;
    for (const Edge& edge : edges_) {
      const Array& array = kept[inputs.size()];
      inputs.push_back(array.defined() ? make_tensor(array, edge) : Tensor());
    }
    Collector collector;
    ReadChecker checker(reads_);
    run_again(inputs);
    checker.require_same([&](std::size_t position) { return kept[inputs.size() + position]; });
    return std::move(collector.nodes);
  }

  void run_again(const std::vector<Tensor>& inputs) const {
    const GeneratorGuard same_stream(stream_);
    const DrawScope same_draws = DrawScope::reading(draws_);
    const GradModeGuard recording(true);
    const BackwardGuard same_path(path_);
    const DeviceGuard same_device(device_);
    f_(inputs);
  }

  Function f_;
  Generator stream_ = default_generator();
  DrawLog draws_;
  Backward path_;
  Device device_ = default_device();
  std::vector<Edge> edges_;
  Ref<Node> holder_;
  OutsideReads reads_;
};

void drop_saved_values(Node& node, const std::shared_ptr<Checkpoint>& stretch,
                       std::size_t position) {
  const std::lock_guard lock(node.lock);
  if (node.freed || (node.extras && node.extras->stretch)) return;
  require_same_versions(node);
  node.extras_to_write().stretch = stretch;
  node.extras->position = position;
  for (Node::Input& input : node.inputs) input.saved = {};
  for (Node::Output& output : node.outputs) output.saved = {};
}

}  // namespace

std::vector<Tensor> checkpoint(const Function& f, const std::vector<Tensor>& inputs) {
  const CallScope scope("checkpoint");
  // A graph keeps no tape.
  if (!is_grad_enabled() || capture() != nullptr) return f(inputs);
  const auto stretch = std::make_shared<Checkpoint>(f, inputs);
  std::vector<Tensor> outputs;
  std::vector<Ref<Node>> nodes;
  std::vector<Tensor> read;
  read.reserve(inputs.size());
  for (const Tensor& x : inputs) read.push_back(x.defined() ? as_constant(x) : x);
  OutsideReads reads;
  {
    Collector collector;
    ReadFinder finder;
    outputs = stretch->run_first(inputs);
    nodes = std::move(collector.nodes);
    read.insert(read.end(), finder.tensors.begin(), finder.tensors.end());
    reads = std::move(finder.found);
  }
  if (nodes.empty() || read.empty()) return outputs;
  stretch->keep(read, std::move(reads));
  for (std::size_t i = 0; i < nodes.size(); ++i) drop_saved_values(*nodes[i], stretch, i);
  return outputs;
}

std::vector<Value> checkpoint(const Function& f, const MixedList& inputs) {
  // Only the forms are captured: the function that runs again must keep no values alive.
  const auto outputs = std::make_shared<Forms>();
  const auto on_stored = [f, forms = Forms(inputs), outputs](const TensorVector& stored) {
    const std::vector<Value> results = f.on_values(forms.storing(stored));
    if (outputs->size() == 0) *outputs = Forms(results);
    return stored_in(results);
  };
  const TensorVector stored = checkpoint(on_stored, stored_in(inputs));
  return outputs->storing(stored);
}

Tensor checkpoint(const Function& f, const Tensor& input) {
  const CallScope scope("checkpoint");
  return only_output(checkpoint(f, {input}));
}

std::vector<Tensor> checkpoint(const Function& f, std::initializer_list<Tensor> inputs) {
  return checkpoint(f, std::vector<Tensor>(inputs));
}

}  // namespace twingrad
