// What a recorder must hear of, besides ops, while it records a function on this thread: writes in
// place, the gradients of leaves, and all that passes between tensors and the host.
#pragma once

#include <functional>
#include <span>

#include "twingrad/autograd/flag.h"
#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/op/thread_state.h"
#include "twingrad/core/runtime/lifeline.h"

namespace twingrad::detail {

class Plan;

/// The members with a body do what would happen without it.
class Capture {
 public:
  using Action = std::function<void()>;

  /// The function depends on this handle's array, and on whether it requires gradients.
  virtual void watch(const Tensor& /*x*/) {}
  /// The leaf is about to be frozen, or to require gradients.
  virtual void set_requires_grad(const Tensor& x, bool required) = 0;
  /// The host is about to read `x`, in `call`. Throws unless every replay would find these values.
  virtual void read(const Tensor& /*x*/, const char* /*call*/) {}
  /// A tensor that starts with these elements in every replay.
  virtual Tensor literal(const Array& values) { return make_tensor(values); }
  /// The op's kernel is about to write over `target`.
  virtual void write(const Op& op, Arrays inputs, const Array& target) = 0;
  /// Deferred work is about to write over `target`.
  virtual void preserve(const Array& target) = 0;

  /// The op's kernel is about to run. If this returns true, it does not, and its outputs have a
  /// shape and a dtype but no values.
  virtual bool skips(const Op& /*op*/, Inputs /*inputs*/) { return false; }
  /// Whether `x` has other values in each run, which a custom kernel gets only for its inputs.
  virtual bool varies(const Tensor& /*x*/) const { return false; }

  /// A hook is about to be registered, or to run.
  virtual void uses_hook() {}
  /// A user's backward is about to run as ordinary ops.
  virtual void inlines_backward() {}
  /// A gradient for these is about to be taken.
  virtual void differentiates_for(std::span<const Tensor> /*targets*/) {}
  /// A backward pass begins.
  virtual void sweeps(const Plan& /*plan*/) {}
  // These take the place of the functions in leaf_grad.h.
  virtual Array grad_of(Node& leaf) = 0;
  virtual void assign_grad(Node& leaf, const Array& gradient) = 0;
  virtual void accumulate_grad(Node& leaf, const Array& gradient) = 0;

  virtual void read_flag(const Flag& /*flag*/, bool /*value*/) {}
  virtual void set_flag(Flag& flag, bool old, bool value) = 0;

  /// A recording is good only while this lasts.
  virtual void relies_on(const Lifeline::Watch& /*life*/) {}
  /// For a method of `owner` that must run on the host in every replay, as an optimizer's step
  /// does. `again` calls that method, and `undo` restores what it changes, apart from tensors. If
  /// this returns true, the method has run and must return.
  virtual bool defers(const Lifeline& owner, const Action& again, const Action& undo) = 0;

  /// For a call that cannot be recorded. `way_out` tells the user what to do instead.
  [[noreturn]] virtual void refuse(const char* way_out) const;

 protected:
  ~Capture() = default;
};

/// Null unless a function is being recorded, or a replay checked.
inline Capture* capture() { return thread_state.capture; }

/// `Capture::refuse`, if there is one.
void refuse_in_capture(const char* way_out);

/// For each tensor that a custom kernel reads.
void require_visible(const Tensor& x);

/// A tensor for an array that the host has just filled.
inline Tensor filled_tensor(Array values) {
  return capture() != nullptr ? capture()->literal(values) : make_tensor(std::move(values));
}

}  // namespace twingrad::detail
