#pragma once

#include <utility>

#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/op/thread_state.h"

namespace twingrad::detail {

/// One op, after it has run.
struct Call {
  const Op& op;
  Inputs inputs;
  const Attrs& attrs;
  const Tensors& outputs;
  /// Whether its composite ran in place of its kernel. The composite's own ops came first.
  bool composed;
  /// Whether those ops are all there is: the op itself made no node and no array.
  bool inlined;
};

/// Sees every op that its thread runs while it lives. Observers nest; ops that one runs itself go
/// unseen. While there is one, the engine sums gradients with ordinary ops rather than in place.
class Observer {
 public:
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;

  /// Hides what the thread does, for a scope, from its observers and from `escaped`. Its kernels
  /// run at once, also in a compiled function.
  class Pause {
   public:
    Pause() = default;
    ~Pause() {
      thread_state.observer = observer_;
      thread_state.deferral = deferral_;
      thread_state.capture = capture_;
      thread_state.escaped = escaped_;
    }
    Pause(const Pause&) = delete;
    Pause& operator=(const Pause&) = delete;

   private:
    Observer* observer_ = std::exchange(thread_state.observer, nullptr);
    Deferral* deferral_ = std::exchange(thread_state.deferral, nullptr);
    Capture* capture_ = std::exchange(thread_state.capture, nullptr);
    bool escaped_ = thread_state.escaped;
  };

  static void notify_all(const Call& call) {
    Observer* observer = thread_state.observer;
    const Pause pause;
    for (; observer != nullptr; observer = observer->outer_) observer->observe(call);
  }

 protected:
  Observer() : outer_(std::exchange(thread_state.observer, this)) {}
  virtual ~Observer() { thread_state.observer = outer_; }

 private:
  virtual void observe(const Call& call) = 0;

  Observer* outer_;
};

}  // namespace twingrad::detail
