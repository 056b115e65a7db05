#include "twingrad/autograd/compile/recorder.h"

#include <algorithm>
#include <optional>

#include "absl/cleanup/cleanup.h"
#include "twingrad/autograd/capture.h"
#include "twingrad/autograd/compile/storages.h"
#include "twingrad/autograd/leaf_grad.h"
#include "twingrad/autograd/observer.h"
#include "twingrad/core/random.h"

namespace twingrad::detail::compiler {
namespace {

[[noreturn]] void refuse(const char* what, const char* way_out) {
  const CallScope scope("compile");
  fail(ErrorCode::kNotCompilable, "a compiled function cannot ", what, "; ", way_out);
}

Generator fork_of(const Generator& stream) {
  Generator copy(0);
  copy.set_state(stream.state());
  return copy;
}

// The leaves' real gradients and the caller's random stream are never touched: the function gets
// shadows of both.
class Recorder final : public Observer, public Capture {
 public:
  explicit Recorder(Recording& recording) : to_(recording) { thread_state.capture = this; }
  ~Recorder() override { thread_state.capture = nullptr; }

  std::vector<Value> stand_ins_for(const std::vector<Value>& arguments) {
    to_.assumptions.grad_enabled = thread_state.grad_enabled;
    to_.assumptions.path = thread_state.path;
    std::vector<Value> stand_ins;
    for (const Value& argument : arguments) {
      to_.assumptions.types.emplace_back(argument);
      const auto index = static_cast<std::int32_t>(stand_ins.size());
      const Tensor& given = argument.stored();
      const Tensor x =
          given.defined()
              ? make_tensor(storages_.stand_in(array_of(given), Buffer::kArgument, index))
              : given;
      if (on_tape(given)) {
        x.requires_grad_();
        leaf_for(*edge_of(x).node, edge_of(given).node.get());
        trace_.leaves.back().argument = index;
      }
      stand_ins.push_back(argument.storing(x));
    }
    return stand_ins;
  }

  void note_results(const std::vector<Value>& results, bool keep_outcome) {
    require_own_stream(0);
    for (const Value& y : results) {
      const SparseTensor s = y.is_sparse() ? y.sparse() : SparseTensor();
      trace_.results.push_back(
          {escaping(seen(y.stored())), s.pattern(), s.layout(), on_tape(y.stored())});
    }
    if (!keep_outcome) return;
    const auto keep = [&](const Array& x) { to_.outcome.push_back(x.defined() ? copy_of(x) : x); };
    for (const Value& y : results) keep(y.defined() ? array_of(y.stored()) : Array());
    for (const Snapshot& changed : to_.journal.arrays) keep(changed.live);
    for (const Shadow& shadow : shadows_) keep(shadow.gradient);
  }

  // Once the function's tensors are gone, whatever only this holds was the function's own.
  void settle() {
    Assumptions& assumed = to_.assumptions;
    for (Tensor& x : handles_) {
      if (!TensorImpl::of(x).unique()) assumed.handles.push_back({x, array_of(x), on_tape(x)});
    }
    handles_.clear();
    for (std::size_t k = 0; k < shadows_.size(); ++k) {
      Leaf& leaf = trace_.leaves[k];
      if (leaf.argument >= 0 || leaf.node.unique()) leaf.node = {};
      const bool is_local = leaf.argument < 0 && !leaf.node;
      if (shadows_[k].had_one && !is_local)
        assumed.gradients.emplace_back(leaf, *shadows_[k].had_one);
    }
    shadows_.clear();
    std::erase_if(assumed.modes, [](const Assumptions::Mode& m) { return m.owner.expired(); });
    if (std::any_of(assumed.owners.begin(), assumed.owners.end(),
                    std::mem_fn(&Lifeline::Watch::expired))) {
      refuse("step an optimizer or a schedule that it made itself",
             "make that outside, and capture it by reference");
    }
    to_.leaks = storages_.has_survivors();
  }

  void watch(const Tensor& x) override {
    if (deferring_ || !storages_.is_captured(array_of(x))) return;
    if (watched_.insert(TensorImpl::of(x).get()).second) handles_.push_back(x);
  }

  void read(const Tensor& x, const char* call) override {
    if (deferring_) return;
    const View view = seen(x);
    const bool by_user = current_call == nullptr;
    if (storages_.is_constant(view) || (!by_user && storages_.pin(view, to_.assumptions.indices)))
      return;
    const CallScope scope(call);
    if (by_user)
      refuse("read a tensor's values on the host",
             "return the tensor and read it outside, or choose with where");
    refuse("let values that change from call to call decide a shape, a sparse pattern or a branch",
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
    if (!storages_.is_from_outside(target)) return;
    const View place{0, reinterpret_cast<std::intptr_t>(target.bytes()), target.shape(),
                     target.strides()};
    if (preserved_.insert(place).second) to_.journal.arrays.emplace_back(target);
  }

  void sweeps() override { to_.assumptions.differentiates = true; }

  Array grad_of(Node& leaf) override {
    const std::int32_t index = leaf_for(leaf, &leaf);
    Shadow& shadow = shadows_[index];
    if (!deferring_ && !shadow.is_set && !shadow.had_one) {
      shadow.had_one = shadow.gradient.defined();
      if (*shadow.had_one)
        shadow.gradient = storages_.stand_in(shadow.gradient, Buffer::kGradient, index);
    }
    return shadow.gradient;
  }

  void assign_grad(Node& leaf, const Array& gradient) override {
    shadow_for(Statement::kAssign, leaf, gradient).gradient = gradient;
  }

  void accumulate_grad(Node& leaf, const Array& gradient) override {
    accumulate(shadow_for(Statement::kAccumulate, leaf, gradient).gradient, gradient);
  }

  void read_mode(const Lifeline& owner, const bool& mode) override {
    Lifeline::Watch& known = modes_[&mode];
    if (deferring_ || !known.expired()) return;
    known = owner.watch();
    to_.assumptions.modes.push_back({known, &mode, mode});
  }

  void set_mode(const Lifeline& owner, bool& mode, bool value) override {
    modes_[&mode] = owner.watch();
    to_.journal.objects.emplace_back(owner.watch(), [&mode, old = mode] { mode = old; });
    add_action([&mode, value, alive = owner.watch()] {
      if (!alive.expired()) mode = value;
    });
  }

  bool defers(const Lifeline& owner, const Action& again, const Action& undo) override {
    if (deferring_) {
      to_.journal.objects.emplace_back(owner.watch(), undo);
      return false;
    }
    to_.assumptions.owners.push_back(owner.watch());
    add_action(again);
    deferring_ = true;
    const absl::Cleanup resume = [this] { deferring_ = false; };
    again();
    return true;
  }

 private:
  struct Shadow {
    Array gradient;
    bool is_set = false;
    /// Whether the leaf had a gradient before the call, if the function asked.
    std::optional<bool> had_one{};
  };

  void observe(const Call& call) override {
    if (thread_state.path == Backward::kBoth) {
      refuse("compare twins", "put a BackwardGuard around the call, which then runs eagerly");
    }
    for (const Tensor& x : call.inputs) {
      if (x.defined()) watch(x);
    }
    if (call.composed || call.op.view != nullptr) return;
    if (deferring_) {
      for (const Tensor& y : call.outputs) {
        if (y.defined()) storages_.add_private(array_of(y));
      }
      return;
    }
    const bool custom = call.op.function != nullptr;
    const bool random = call.op.has(kRandom);
    if (random) require_own_stream(call.outputs[0].numel());
    if (random || custom) drawn_ = stream_->state();
    Statement statement{custom ? Statement::kCustom : Statement::kKernel, &call.op, call.attrs};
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
    refuse("seed or choose its own random numbers",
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

  void add_action(const Action& action) {
    add({.kind = Statement::kHost, .attrs = {.object = std::make_shared<Action>(action)}});
  }

  // `real` holds the gradient that the leaf starts with.
  std::int32_t leaf_for(Node& leaf, Node* real) {
    const auto [entry, is_new] =
        leaves_.try_emplace(&leaf, static_cast<std::int32_t>(shadows_.size()));
    if (is_new) {
      const Pause unseen;
      trace_.leaves.push_back({Ref<Node>::share(&leaf)});
      shadows_.push_back({detail::grad_of(*real)});
    }
    return entry->second;
  }

  // Adds the statement that changes the leaf's gradient.
  Shadow& shadow_for(Statement::Kind kind, Node& leaf, const Array& gradient) {
    const std::int32_t index = leaf_for(leaf, &leaf);
    const View view = escaping(storages_.view_of(gradient));
    if (kind == Statement::kAccumulate) storages_.mark_overwritten(view);
    add({.kind = kind, .inputs = {view}, .leaf = index});
    shadows_[index].is_set = true;
    return shadows_[index];
  }

  Recording& to_;
  Trace& trace_ = to_.trace;
  Storages storages_{trace_};
  bool deferring_ = false;

  const GeneratorGuard own_stream_{fork_of(default_generator())};
  Generator* const stream_ = &default_generator();
  RandomState drawn_ = stream_->state();

  std::vector<Tensor> handles_;
  absl::flat_hash_set<const void*> watched_;
  absl::flat_hash_set<View> preserved_;  // With an address for an offset.
  absl::flat_hash_map<const bool*, Lifeline::Watch> modes_;
  absl::flat_hash_map<const Node*, std::int32_t> leaves_;
  std::vector<Shadow> shadows_;  // One for each of the trace's leaves.
};

}  // namespace

Recording record(const FlatFunction& f, const std::vector<Value>& arguments, bool keep_outcome) {
  Recording recording;
  Recorder recorder(recording);
  {
    const absl::Cleanup undo = [&] { recording.journal.undo(); };
    const CallbackScope users_code;
    recorder.note_results(f(recorder.stand_ins_for(arguments)), keep_outcome);
  }
  recorder.settle();
  return recording;
}

}  // namespace twingrad::detail::compiler
