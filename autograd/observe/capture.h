// What the recorder of a graph (graph/recorder.h) must hear of, besides ops: writes in place, and
// all that passes between tensors and the host.
#pragma once

#include <span>

#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/op/thread_state.h"

namespace twingrad::detail {

class Capture {
 public:
  /// The host is about to read `x`, in `call`. Throws unless every run would find these values.
  virtual void read(const Tensor& x, const char* call) = 0;
  /// The host has just filled this array.
  virtual void literal(const Array& values) = 0;
  /// The op's kernel is about to write over `target`.
  virtual void write(const Op& op, Arrays inputs, const Array& target) = 0;
  /// The op's kernel is about to run. If this returns true, it does not, and its outputs have a
  /// shape and a dtype but no values.
  virtual bool skips(const Op& op, Inputs inputs) = 0;
  /// Whether `x` has other values in each run, which a custom kernel gets only for its inputs.
  virtual bool varies(const Tensor& x) const = 0;
  /// A user's backward is about to run as ordinary ops.
  virtual void inlines_backward() = 0;
  /// A gradient for these is about to be taken.
  virtual void differentiates_for(std::span<const Tensor> targets) = 0;
  /// A leaf's `grad()` is about to be read.
  virtual void reads_grad() = 0;

  /// For a call that cannot be recorded. `way_out` tells the user what to do instead.
  [[noreturn]] virtual void refuse(const char* way_out) const = 0;

 protected:
  ~Capture() = default;
};

/// Null unless a function is being recorded as a graph.
inline Capture* capture() { return thread_state.capture; }

/// `Capture::refuse`, if there is one.
void refuse_in_capture(const char* way_out);
inline constexpr const char* kStepOutside =
    "take gradients with grad or value_and_grad, and step outside";
inline constexpr const char* kHookOutside =
    "a hook would see that run only, so use the hook outside";

/// For each tensor that a custom kernel reads.
void require_visible(const Tensor& x);

/// A tensor for an array that the host has just filled.
inline Tensor filled_tensor(Array values) {
  if (capture() != nullptr) capture()->literal(values);
  return make_tensor(std::move(values));
}

}  // namespace twingrad::detail
