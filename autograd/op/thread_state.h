#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "twingrad/autograd/modes.h"

namespace twingrad::detail {

class Capture;
class Deferral;
class Observer;
struct Op;

struct ThreadState {
  bool grad_enabled = true;
  Backward path = Backward::kKernel;
  /// The sequence number of the last node that this thread made.
  std::uint64_t clock = 0;
  Observer* observer = nullptr;
  /// Set while a compiled function runs.
  Deferral* deferral = nullptr;
  /// Set while a function is recorded as a graph.
  Capture* capture = nullptr;
  /// The capture from which a custom kernel that is running is hidden.
  const Capture* blind_capture = nullptr;
  /// Whether a slope of 0 absorbs an infinite tangent. Empty outside `with_zero_slopes`.
  std::optional<bool> checks_slopes{};
  /// Whether fused ops take their values from their composites, to show their intermediates.
  bool unfused = false;
  /// Whether a `Disturbance` adds noise, so that two runs of one function differ.
  bool disturbed = false;
  /// The op whose backward rule is running, if any.
  const Op* rule = nullptr;
  /// Set when a value is taken off the tape: by a read on the host, `detach`, a `NoGradGuard` or a
  /// backward pass that is not recorded. A custom op clears and reads it.
  bool escaped = false;
};

inline constinit thread_local ThreadState thread_state;

/// `GradModeGuard` for the library's own use, where no derivative is lost: it leaves `escaped`
/// alone.
class OwnGradMode {
 public:
  explicit OwnGradMode(bool enabled) : outer_(std::exchange(thread_state.grad_enabled, enabled)) {}
  ~OwnGradMode() { thread_state.grad_enabled = outer_; }
  OwnGradMode(const OwnGradMode&) = delete;
  OwnGradMode& operator=(const OwnGradMode&) = delete;

 private:
  bool outer_;
};

}  // namespace twingrad::detail
