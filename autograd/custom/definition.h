// A custom op becomes ordinary op records. Each of its derivatives is an op too, NAME_grad or
// NAME_jvp, whose kernel is the user's rule and whose composite differentiates the user's.
#pragma once

#include <any>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "twingrad/autograd/custom_op.h"
#include "twingrad/autograd/observe/observer.h"
#include "twingrad/autograd/op/lists.h"
#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/tape/linear_maps.h"

namespace twingrad::detail {

struct CustomDerivative {
  std::string name;
  std::string opaque_name;
  /// Takes the inputs, then the outputs, then the cotangents or tangents.
  Op op;
  /// Stands behind a result that the tape could not follow, and has no derivative.
  Op opaque;
};

struct CustomDefinition {
  bool has_rule() const { return parts.backward || parts.jvp; }

  std::string name;
  CustomOpParts parts;
  Op forward;
  CustomDerivative grad;
  CustomDerivative jvp;
};

/// One call's `Attrs::payload`, which also keeps the records alive for the tape.
struct Invocation {
  std::shared_ptr<const CustomDefinition> definition;
  std::any attributes;
  Forms forms;
  mutable std::any state{};
  /// Whether the kernel left a tensor behind, which a rule may read and the tape cannot follow.
  mutable bool left_tensors = false;
  /// The batch rule's inputs and outputs, on a tape that its derivatives run over.
  mutable TensorVector batch_inputs{};
  mutable TensorVector batch_outputs{};
};

inline const Invocation& invocation_in(const Attrs& attrs) {
  return attrs.payload.as<Invocation>();
}

/// What a `CustomCall` shows.
struct CustomFrame {
  const CustomDefinition& definition() const { return *invocation.definition; }
  /// The last bit stands for many inputs, of which some may have no gradient.
  bool wants(std::size_t i) const {
    return (wanted & input_bit(i)) != 0 && i < inputs.size() && can_vary(inputs[i]);
  }

  const Invocation& invocation;
  TensorVector inputs{};
  TensorVector outputs{};
  TensorVector grads{};
  TensorVector tangents{};
  InputMask wanted = 0;
  InputMask mapped = 0;
};

/// Surrounds a user's kernel or rule, which a recorder takes for one op and will run again on other
/// inputs. It may read no other tensor that changes with them.
class HiddenRun {
 public:
  /// Gives the frame copies of the tensors that do change, which tells them from all others.
  explicit HiddenRun(CustomFrame& frame);
  ~HiddenRun() { thread_state.blind_capture = outer_; }
  HiddenRun(const HiddenRun&) = delete;
  HiddenRun& operator=(const HiddenRun&) = delete;

 private:
  class Reads final : public Observer {
    void observe(const Call& call) override;
  };

  const Capture* const outer_ = thread_state.blind_capture;
  const Capture* const blind_ = thread_state.capture != nullptr ? thread_state.capture : outer_;
  const Observer::Pause unseen_;
  std::optional<Reads> reads_;
};

// custom_op.cc

std::vector<Value> run_part(const CustomPart& part, CustomFrame& frame);
/// Makes each contiguous, and takes it off the tape.
void make_plain(TensorVector& tensors);
TensorVector composite_outputs(const Invocation& invocation, const TensorVector& inputs);

// derivatives.cc

/// Fills in `grad`, `jvp` and the rules of `forward`.
void add_derivatives(CustomDefinition& definition);

// batch.cc: the batching rules of the op, of NAME_grad and of NAME_jvp.

Tensors batch_custom(const BatchCall& b);
Tensors batch_custom_grad(const BatchCall& b);
Tensors batch_custom_jvp(const BatchCall& b);

}  // namespace twingrad::detail
