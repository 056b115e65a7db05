#include "twingrad/autograd/compile/record/recorder.h"

#include <algorithm>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/compile/record/storages.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/autograd/tape/plan.h"

namespace twingrad::detail::compiler {
namespace {

[[noreturn]] void refuse_because(const char* what, const char* way_out) {
  const CallScope scope("compile");
  fail(ErrorCode::kNotCompilable, "a compiled function cannot ", what, "; ", way_out);
}

Statement host_statement(Capture::Action action) {
  return {.kind = Statement::kHost,
          .attrs = {.payload = std::make_shared<Capture::Action>(std::move(action))}};
}

class Recorder final : public Observer, public Sandbox {
 public:
  explicit Recorder(Recording& recording)
      : trace_(recording.trace), assumed_(recording.assumptions) {
    assumed_.grad_enabled = thread_state.grad_enabled;
    assumed_.path = thread_state.path;
    assumed_.device = default_device();
  }

  // Returns a stand-in for an argument. It shares the argument's memory and is on a tape if the
  // argument is, but it is a new tensor, so that the recorder can tell it from one that f captured.
  Value stand_in_for(const Value& argument) {
    const auto index = static_cast<std::int32_t>(assumed_.types.size());
    assumed_.types.emplace_back(argument);
    if (!argument.defined()) return argument;
    const Tensor& given = argument.stored();
    Tensor x = make_tensor(storages_.stand_in(array_of(given), Buffer::kArgument, index));
    if (Node* const real = edge_of(given).node.get()) {
      x.requires_grad_().requires_grad_(on_tape(given));
      add_leaf(*edge_of(x).node, *real);
      trace_.leaves.back() = {edge_of(x).node, index};
      const GradModeGuard recording(true);
      if (!real->is_leaf()) x = call(op<"anchor">(), {x, x});
    }
    return argument.storing(x);
  }

  // Those that f made are copied, so that only a leak keeps one of its arrays alive.
  std::vector<Array> note_results(const std::vector<Value>& results) {
    require_own_stream(0);
    std::vector<Array> arrays;
    for (const Value& y : results) {
      const SparseTensor s = y.is_sparse() ? y.sparse() : SparseTensor();
      trace_.results.push_back(
          {escaping(seen(y.stored())), s.pattern(), s.layout(), on_tape(y.stored())});
      const Array array = y.defined() ? array_of(y.stored()) : Array();
      arrays.push_back(array.defined() && storages_.is_from_outside(array) ? array
                                                                           : copy_of(array));
    }
    return arrays;
  }

  // After `settle`. Returns whether the function leaks.
  bool finish() {
    for (const auto& [x, was_on_tape] : handles_) {
      if (x.defined()) assumed_.handles.push_back({x, array_of(x), was_on_tape});
    }
    for (const auto& [statement, handle, required] : freezings_) {
      const Tensor& x = handles_[handle].tensor;
      if (x.defined())
        trace_.statements[statement] =
            host_statement([x, value = required] { x.requires_grad_(value); });
    }
    std::erase_if(trace_.statements, [](const Statement& s) {
      return s.kind == Statement::kHost && s.attrs.payload == Payload();
    });
    for (std::size_t k = 0; k < uses_.size(); ++k) {
      Leaf& leaf = trace_.leaves[k];
      leaf.node = leaf.argument < 0 ? shadows_[uses_[k].shadow].leaf : Ref<Node>();
      if (uses_[k].had_gradient && (leaf.argument >= 0 || leaf.node))
        assumed_.gradients.emplace_back(leaf, *uses_[k].had_gradient);
    }
    std::erase_if(assumed_.flags, [](const Assumptions::FlagValue& f) { return f.life.expired(); });
    if (assumed_.have_lapsed()) {
      refuse_because("use an optimizer, a schedule or a custom kernel that it made itself",
                     "make that outside, or static, and capture it by reference");
    }
    return storages_.has_survivors();
  }

  void watch(const Tensor& x) override {
    if (!deferring_ && storages_.is_captured(array_of(x))) handle_for(x);
  }

  // Only `finish` can tell whether the handle outlives the call.
  void set_requires_grad(const Tensor& x, bool required) override {
    if (!storages_.is_captured(array_of(x))) return;
    freezings_.push_back({trace_.statements.size(), handle_for(x), required});
    add({.kind = Statement::kHost});
  }

  void read(const Tensor& x, const char* call) override {
    if (deferring_) return;
    const View view = seen(x);
    const bool by_user = current_call == nullptr;
    if (storages_.is_constant(view) || (!by_user && storages_.pin(view, assumed_.indices))) return;
    const CallScope scope(call);
    if (by_user)
      refuse_because("read a tensor's values on the host",
                     "return the tensor and read it outside, or choose with where");
    refuse_because(
        "let values that change from call to call decide a shape, a sparse pattern or a branch",
        "give the size where the call takes one (dim_size), mask with where, or make the call "
        "outside");
  }

  Tensor literal(const Array& values) override {
    if (deferring_) return make_tensor(values);
    const Array copy = copy_of(values);
    Statement statement{.op = &op<"cast">(), .inputs = {trace_.add_constant(values)}};
    statement.outputs = {storages_.add_output(copy, statement.inputs, false)};
    add(std::move(statement));
    return make_tensor(copy);
  }

  void write(const Op& op, Arrays inputs, const Array& target) override {
    preserve(target);
    if (deferring_) return;
    Statement statement{
        .kind = Statement::kWrite, .op = &op, .outputs = {storages_.view_of(target)}};
    for (const Array& x : inputs) statement.inputs.push_back(storages_.view_of(x));
    storages_.mark_overwritten(statement.outputs[0]);
    add(std::move(statement));
  }

  void preserve(const Array& target) override {
    if (storages_.is_from_outside(target)) Sandbox::preserve(target);
  }

  void sweeps(const Plan& plan) override {
    assumed_.differentiates = true;
    for (const Plan::Visit& visit : plan.visits()) {
      if (!visit.runs || !visit.node->has_saved || own_nodes_.contains(visit.node)) continue;
      refuse_because("differentiate through values that were saved before the call",
                     "compute that tensor inside the function, or detach it");
    }
  }

  Array grad_of(Node& leaf) override {
    const std::int32_t index = add_leaf(leaf, leaf);
    LeafUse& use = uses_[index];
    Shadow& shadow = shadows_[use.shadow];
    if (!deferring_ && !shadow.is_set && !use.had_gradient) {
      use.had_gradient = shadow.gradient.defined();
      if (*use.had_gradient)
        shadow.gradient = storages_.stand_in(shadow.gradient, Buffer::kGradient, index);
    }
    return shadow.gradient;
  }

  void assign_grad(Node& leaf, const Array& gradient) override {
    Sandbox::assign_grad(add_gradient_statement(Statement::kAssign, leaf, gradient), gradient);
  }

  void accumulate_grad(Node& leaf, const Array& gradient) override {
    Sandbox::accumulate_grad(add_gradient_statement(Statement::kAccumulate, leaf, gradient),
                             gradient);
  }

  void read_flag(const Flag& flag, bool value) override {
    Lifeline::Watch& known = flags_[&flag];
    if (!known.expired()) return;
    known = flag.watch();
    assumed_.flags.push_back({known, &flag, value});
  }

  void set_flag(Flag& flag, bool old, bool value) override {
    Sandbox::set_flag(flag, old, value);
    flags_[&flag] = flag.watch();
    add(host_statement([&flag, value, life = flag.watch()] {
      if (!life.expired()) flag.set(value);
    }));
  }

  void relies_on(const Lifeline::Watch& life) override { assumed_.lives.push_back(life); }

  bool defers(const Lifeline& owner, const Action& again, const Action& undo) override {
    if (deferring_) return Sandbox::defers(owner, again, undo);
    relies_on(owner.watch());
    add(host_statement(again));
    deferring_ = true;
    const absl::Cleanup resume = [this] { deferring_ = false; };
    again();
    return true;
  }

 private:
  struct LeafUse {
    std::size_t shadow;
    /// Whether the leaf had a gradient before the call, if the function asked.
    std::optional<bool> had_gradient{};
  };
  struct Freezing {
    std::size_t statement;
    std::size_t handle;
    bool required;
  };

  void observe(const Call& call) override {
    if (deferring_) return;
    if (thread_state.path == Backward::kBoth) {
      refuse_because("compare twins",
                     "put a BackwardGuard around the call, which then runs eagerly");
    }
    for (const Tensor& x : call.inputs) {
      if (x.defined()) watch(x);
    }
    for (const Tensor& y : call.outputs) {
      if (!call.inlined && on_tape(y)) own_nodes_.insert(edge_of(y).node.get());
    }
    if (call.composed || call.op.primitive.view != nullptr) return;
    const bool custom = call.op.primitive.custom_kernel != nullptr;
    const bool random = call.op.has(kRandom);
    if (random) require_own_stream(call.outputs[0].numel());
    if (random || custom) drawn_ = stream_->state();
    Statement statement{custom ? Statement::kCustom : Statement::kKernel, &call.op, call.attrs};
    statement.inputs.reserve(call.inputs.size());
    for (const Tensor& x : call.inputs)
      statement.inputs.push_back(x.defined() ? storages_.view_of(array_of(x)) : View());
    for (const Tensor& y : call.outputs) {
      statement.outputs.push_back(
          y.defined() ? storages_.add_output(array_of(y), statement.inputs, custom || random)
                      : View());
    }
    if (custom) {
      for (const View& view : statement.inputs) escaping(view);
      for (const View& view : statement.outputs) escaping(view);
    }
    add(std::move(statement));
  }

  void require_own_stream(std::uint64_t draws) const {
    if (&default_generator() == stream_ &&
        stream_->state() == RandomState{drawn_.seed, drawn_.counter + draws})
      return;
    refuse_because("seed or choose its own random numbers",
                   "call manual_seed, or put the GeneratorGuard, outside");
  }

  View seen(const Tensor& x) {
    if (!x.defined()) return {};
    watch(x);
    return storages_.view_of(array_of(x));
  }

  View escaping(View view) {
    if (view.defined()) trace_[view].escapes = true;
    return view;
  }

  void add(Statement statement) {
    statement.call = trace_.interned(current_call);
    trace_.statements.push_back(std::move(statement));
  }

  // `real` is the leaf that the one which f sees stands for.
  std::int32_t add_leaf(Node& seen, Node& real) {
    const auto [entry, is_new] =
        leaves_.try_emplace(&seen, static_cast<std::int32_t>(uses_.size()));
    if (is_new) {
      trace_.leaves.emplace_back();
      uses_.push_back({shadow_for(real)});
    }
    return entry->second;
  }

  // Returns the real leaf.
  Node& add_gradient_statement(Statement::Kind kind, Node& leaf, const Array& gradient) {
    const std::int32_t index = add_leaf(leaf, leaf);
    const View view = escaping(storages_.view_of(gradient));
    if (kind == Statement::kAccumulate) storages_.mark_overwritten(view);
    add({.kind = kind, .inputs = {view}, .leaf = index});
    return *shadows_[uses_[index].shadow].leaf;
  }

  Trace& trace_;
  Assumptions& assumed_;
  Storages storages_{trace_};
  bool deferring_ = false;

  Generator* const stream_ = &default_generator();
  RandomState drawn_ = stream_->state();

  // No node from before the call can have the address of one of these, even of one that is gone.
  HashSet<const Node*> own_nodes_;
  HashMap<const Node*, std::int32_t> leaves_;
  std::vector<LeafUse> uses_;  // One for each of the trace's leaves.
  std::vector<Freezing> freezings_;
  HashMap<const Flag*, Lifeline::Watch> flags_;
};

}  // namespace

Recording record(const FlatFunction& f, const std::vector<Value>& arguments, bool commit_leaks) {
  Recording recording;
  Recorder recorder(recording);
  {
    const CallbackScope users_code;
    std::vector<Value> stand_ins;
    for (const Value& argument : arguments) stand_ins.push_back(recorder.stand_in_for(argument));
    recording.outcome.results = recorder.note_results(f(stand_ins));
  }
  recording.outcome.changes = recorder.settle();
  recording.is_committed = recorder.finish() && commit_leaks;
  if (!recording.is_committed) return recording;
  recording.assumptions.require_separate_variables(arguments);
  recorder.commit();
  for (const Buffer& buffer : recording.trace.buffers) {
    if (buffer.source == Buffer::kArgument && buffer.overwritten)
      arguments[buffer.index].stored().mark_modified();
  }
  return recording;
}

}  // namespace twingrad::detail::compiler
