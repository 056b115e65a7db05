// While a compiled function runs, dispatch hands each kernel to a `Deferral`, which may put it off
// (core/pending.h). Everything above the kernels works as it always does: checks, views, the tape,
// rules, hooks, modules and transforms.
#pragma once

#include <utility>

#include "twingrad/autograd/op/op.h"
#include "twingrad/autograd/op/thread_state.h"

namespace twingrad::detail {

class Deferral {
 public:
  /// Takes the place of `run_now` in dispatch.h. The outputs may be pending.
  virtual Tensors call(const Op& op, Arrays inputs, const Specs& specs, const Attrs& attrs,
                       Device device) = 0;
  /// The same, and quicker, for an elementwise op on CPU arrays that are all like its one output.
  /// Undefined if the caller must run the kernel.
  virtual Tensor map(const Op& op, Arrays inputs) = 0;
  /// For an elementwise kernel that is to write over `target`. Returns false if the caller must run
  /// the kernel.
  virtual bool takes_write(const Op& op, Arrays inputs, const Array& target) = 0;

 protected:
  ~Deferral() = default;
};

/// Sets the thread's deferral for a scope. With none, kernels run at once.
class DeferralGuard {
 public:
  explicit DeferralGuard(Deferral* deferral)
      : outer_(std::exchange(thread_state.deferral, deferral)) {}
  ~DeferralGuard() { thread_state.deferral = outer_; }
  DeferralGuard(const DeferralGuard&) = delete;
  DeferralGuard& operator=(const DeferralGuard&) = delete;

 private:
  Deferral* outer_;
};

}  // namespace twingrad::detail
