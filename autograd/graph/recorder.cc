#include "twingrad/autograd/graph/recorder.h"

#include <algorithm>

#include "twingrad/autograd/graph/builder.h"
#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/primitives/creation.h"
#include "twingrad/autograd/tape/leaf_grad.h"
#include "twingrad/autograd/tape/linear_maps.h"
#include "twingrad/autograd/tape/plan.h"
#include "twingrad/core/random.h"

namespace twingrad::detail {
namespace {

bool keeps_draws(Recording recording) {
  return recording != Recording::kSamples && recording != Recording::kEverything;
}

// Whatever it does not refuse, it passes on to the capture around it.
class GraphRecorder final : public Observer, public Capture {
 public:
  GraphRecorder(GraphBuilder& builder, const std::vector<Tensor>& stand_ins, Recording recording)
      : builder_(builder),
        stand_ins_(stand_ins),
        recording_(recording),
        outer_(std::exchange(thread_state.capture, this)) {}
  ~GraphRecorder() override { thread_state.capture = outer_; }

  /// A floating tensor that is new, though no op here made it, may hide a dependence on an
  /// argument.
  void require_seen(const Tensor& x) const {
    if (!can_vary(x)) return;
    const Array& array = array_of(x);
    if (array.is_weak() || !array.is_made_since(epoch_) || builder_.is_local(array) ||
        builder_.computes(array))
      return;
    refuse(
        "it uses a tensor that another thread or a custom kernel has made meanwhile, so compute "
        "that on the calling thread");
  }

  std::vector<Tensor> outer_targets;
  std::vector<std::size_t> target_arguments;

  [[noreturn]] void refuse(const char* way_out) const override {
    fail(ErrorCode::kNotCompilable, name_, " runs its function only once, and cannot repeat this; ",
         way_out);
  }

 private:
  // A custom kernel may draw too.
  bool has_drawn(const Call& call) {
    const bool may_draw = call.op.has(kRandom) || call.op.primitive.custom_kernel != nullptr;
    if (!may_draw || keeps_draws(recording_)) return false;
    if (stream_.restarts() != restarts_ || &default_generator() != generator_)
      refuse("seed the generator, or choose another, outside");
    const std::uint64_t counter = stream_.state().counter;
    return std::exchange(counter_, counter) != counter || call.op.has(kRandom);
  }

  void observe(const Call& call) override {
    if (call.inlined) return;
    for (const Tensor& x : call.inputs) require_seen(x);
    const auto any_input = [&](bool (GraphBuilder::*is)(const Array&) const) {
      return std::any_of(call.inputs.begin(), call.inputs.end(), [&](const Tensor& x) {
        return x.defined() && (builder_.*is)(array_of(x));
      });
    };
    for (const Tensor& y : call.outputs) {
      if (y.defined() && call.op.primitive.view == nullptr) builder_.add_local(array_of(y));
    }
    const bool varies = has_drawn(call) || any_input(&GraphBuilder::varies);
    if (varies || recording_ == Recording::kEverything || any_input(&GraphBuilder::computes))
      builder_.add_equation(call.op, call.attrs, call.inputs, call.outputs,
                            !thread_state.grad_enabled, varies);
  }

  bool varies(const Tensor& x) const override {
    return builder_.varies(array_of(x)) || (outer_ != nullptr && outer_->varies(x));
  }

  bool skips(const Op& op, Inputs inputs) override {
    const auto is_dry = [&](const Tensor& x) {
      return x.defined() && builder_.varies(array_of(x));
    };
    if (recording_ != Recording::kDryPass || std::none_of(inputs.begin(), inputs.end(), is_dry))
      return false;
    if (op.primitive.custom_kernel != nullptr) refuse("a custom kernel needs values");
    return true;
  }

  void read(const Tensor& x, const char* call) override {
    if (builder_.varies(array_of(x))) {
      const CallScope scope(call);
      fail(ErrorCode::kNotCompilable,
           "this reads a value on the host that differs from one run of ", name_,
           "'s function to the next; branch with where, give sizes such as dim_size yourself, or "
           "use a loop");
    }
    if (recording_ == Recording::kEverything && builder_.is_captured(array_of(x))) {
      const CallScope scope(call);
      refuse(
          "it reads a captured tensor on the host, so read that, or build its sparse pattern, "
          "outside");
    }
    if (outer_ != nullptr) outer_->read(x, call);
  }

  void write(const Op& op, Arrays inputs, const Array& target) override {
    if (!builder_.is_local(target))
      refuse("it may write in place only to tensors that it made, so return the new value");
    builder_.add_write(op, inputs, target);
    if (outer_ != nullptr) outer_->write(op, inputs, target);
  }

  void literal(const Array& values) override {
    if (values.is_made_since(epoch_)) builder_.add_local(values);
    if (outer_ != nullptr) outer_->literal(values);
  }

  void differentiates_for(std::span<const Tensor> targets) override {
    for (const Tensor& x : targets) {
      if (!on_tape(x)) continue;
      const auto is_it = [&](const Tensor& stand_in) {
        return edge_of(stand_in).node.get() == edge_of(x).node.get();
      };
      if (const auto found = std::find_if(stand_ins_.begin(), stand_ins_.end(), is_it);
          found != stand_ins_.end()) {
        target_arguments.push_back(found - stand_ins_.begin());
      } else if (!builder_.is_local(array_of(x)) && !builder_.varies(array_of(x))) {
        outer_targets.push_back(x);
      }
    }
    if (outer_ != nullptr) outer_->differentiates_for(targets);
  }

  void inlines_backward() override {
    if (recording_ == Recording::kPass || recording_ == Recording::kDryPass)
      refuse("give the custom op a composite");
    if (outer_ != nullptr) outer_->inlines_backward();
  }

  void reads_grad() override {
    if (recording_ == Recording::kEverything) refuse("pass the gradient as an argument");
    if (outer_ != nullptr) outer_->reads_grad();
  }

  GraphBuilder& builder_;
  const std::vector<Tensor>& stand_ins_;
  const Recording recording_;
  Capture* const outer_;
  const char* const name_ = current_call;
  const std::uint32_t epoch_ = Array::next_epoch();

  const Generator* const generator_ = &default_generator();
  const Generator stream_ = *generator_;
  const std::uint64_t restarts_ = stream_.restarts();
  std::uint64_t counter_ = stream_.state().counter;
};

}  // namespace

Equations record(const Function& f, const std::vector<Tensor>& examples, Recording recording) {
  GraphBuilder builder;
  std::vector<Tensor> outer_targets;
  std::vector<std::size_t> target_arguments;
  {
    std::vector<Tensor> stand_ins;
    for (const Tensor& x : examples) {
      builder.add_argument(
          stand_ins.emplace_back(clone(as_constant(x)).requires_grad_(x.requires_grad())));
    }
    GraphRecorder recorder(builder, stand_ins, recording);
    for (const Tensor& y : f(stand_ins)) {
      recorder.require_seen(y);
      builder.add_result(y);
    }
    outer_targets = std::move(recorder.outer_targets);
    target_arguments = std::move(recorder.target_arguments);
  }
  // Other observers may hold tensors in good faith.
  if (thread_state.observer == nullptr && !keeps_draws(recording) && builder.is_any_shown()) {
    fail(ErrorCode::kNotCompilable,
         "the function left a tensor behind, which has the values of one run only; return it "
         "instead or, if a custom op holds it, make it an input of that op");
  }
  Equations equations = builder.finish();
  equations.outer_targets = std::move(outer_targets);
  equations.target_arguments = std::move(target_arguments);
  return equations;
}

std::optional<Equations> try_record(const Function& f, const std::vector<Tensor>& examples,
                                    Recording recording) {
  const bool needs_values =
      thread_state.observer != nullptr || thread_state.path == Backward::kBoth;
  if (recording == Recording::kDryPass && needs_values) return std::nullopt;
  try {
    return record(f, examples, recording);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kNotCompilable) throw;
    return std::nullopt;
  }
}

// A stand-in is a leaf, so those gradients miss any path through the argument that it stands for.
void require_independent(const Equations& equations, const std::vector<Tensor>& arguments) {
  for (std::size_t i = 0; i < arguments.size(); ++i) {
    if (!on_tape(arguments[i])) continue;
    std::vector<Tensor> targets = those_on_tape(equations.outer_targets);
    for (const std::size_t other : equations.target_arguments) {
      if (other != i && on_tape(arguments[other])) targets.push_back(arguments[other]);
    }
    if (targets.empty() || Plan({&arguments[i], 1}, targets).visits().empty()) continue;
    fail(ErrorCode::kNotCompilable,
         "an argument depends on a tensor for which the function takes a gradient; ",
         "detach the argument, compute it inside, or use value_and_grad");
  }
}

}  // namespace twingrad::detail
