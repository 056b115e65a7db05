#include "twingrad/autograd/modes.h"

#include <algorithm>
#include <array>
#include <utility>

#include "twingrad/autograd/op/thread_state.h"

namespace twingrad {

using detail::thread_state;

namespace {

// In the order of `Backward`.
constexpr std::array<std::string_view, 3> kPathNames = {"kernel", "composite", "both"};

}  // namespace

std::string to_string(Backward path) {
  return std::string(kPathNames.at(static_cast<std::size_t>(path)));
}

std::optional<Backward> backward_named(std::string_view name) {
  const auto* const found = std::find(kPathNames.begin(), kPathNames.end(), name);
  if (found == kPathNames.end()) return std::nullopt;
  return static_cast<Backward>(found - kPathNames.begin());
}

bool is_grad_enabled() { return thread_state.grad_enabled; }

GradModeGuard::GradModeGuard(bool enabled)
    : outer_(std::exchange(thread_state.grad_enabled, enabled)) {
  if (outer_ && !enabled) thread_state.escaped = true;
}

GradModeGuard::~GradModeGuard() { thread_state.grad_enabled = outer_; }

BackwardGuard::BackwardGuard(Backward path) : outer_(std::exchange(thread_state.path, path)) {}

BackwardGuard::~BackwardGuard() { thread_state.path = outer_; }

}  // namespace twingrad
