#include "twingrad/autograd/tape/leaf_grad.h"

#include <mutex>

#include "twingrad/autograd/observe/capture.h"
#include "twingrad/autograd/op/dispatch.h"
#include "twingrad/core/runtime/threads.h"

namespace twingrad::detail {

Array grad_of(Node& leaf) {
  if (capture() != nullptr) return capture()->grad_of(leaf);
  const std::lock_guard lock(leaf.lock);
  return leaf.grad;
}

void assign_grad(Node& leaf, const Array& gradient) {
  if (capture() != nullptr) return capture()->assign_grad(leaf, gradient);
  const std::lock_guard lock(leaf.lock);
  leaf.grad = gradient;
}

void accumulate_grad(Node& leaf, const Array& gradient) {
  if (capture() != nullptr) return capture()->accumulate_grad(leaf, gradient);
  const std::lock_guard lock(leaf.lock);
  accumulate(leaf.grad, gradient);
}

void accumulate(Array& held, const Array& gradient) {
  if (held.defined()) {
    const ThreadsGuard one_thread(1);
    kernel_on(held.device(), op<"add">()).run({gradient, held}, {gradient}, kNoAttrs);
  }
  held = gradient;
}

}  // namespace twingrad::detail
