#include "twingrad/autograd/modes.h"

#include <utility>

#include "twingrad/autograd/thread_state.h"
#include "twingrad/core/fail.h"

namespace twingrad {

using detail::thread_state;

bool is_grad_enabled() { return thread_state.grad_enabled; }

GradModeGuard::GradModeGuard(bool enabled)
    : outer_(std::exchange(thread_state.grad_enabled, enabled)) {
  if (outer_ && !enabled && detail::current_call == nullptr) thread_state.escaped = true;
}

GradModeGuard::~GradModeGuard() { thread_state.grad_enabled = outer_; }

BackwardGuard::BackwardGuard(Backward path) : outer_(std::exchange(thread_state.path, path)) {}

BackwardGuard::~BackwardGuard() { thread_state.path = outer_; }

}  // namespace twingrad
