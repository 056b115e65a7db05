#include "twingrad/autograd/tape/leaf_grad.h"

#include <mutex>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/runtime/threads.h"

namespace twingrad::detail {

Array grad_of(Node& leaf) {
  const std::lock_guard lock(leaf.lock);
  return leaf.grad;
}

void assign_grad(Node& leaf, const Array& gradient) {
  refuse_in_capture(kStepOutside);
  gradient.settle();
  const std::lock_guard lock(leaf.lock);
  leaf.grad = gradient;
}

void accumulate_grad(Node& leaf, const Array& gradient) {
  refuse_in_capture(kStepOutside);
  gradient.prepare_write();
  const std::lock_guard lock(leaf.lock);
  if (leaf.grad.defined()) {
    const ThreadsGuard one_thread(1);
    kernel_on(gradient.device(), op<"add">()).run({gradient, leaf.grad}, {gradient}, kNoAttrs);
  }
  leaf.grad = gradient;
}

}  // namespace twingrad::detail
