#pragma once

#include <memory>

namespace twingrad {

/// While it lives, the first op on this thread that makes a NaN from operands without one throws
/// `ErrorCode::kAnomaly`, forward or backward. The message names the op, the element and, in a
/// backward pass, the op that was being differentiated. It slows every op down.
class [[nodiscard]] AnomalyGuard {
 public:
  AnomalyGuard();
  ~AnomalyGuard();
  AnomalyGuard(const AnomalyGuard&) = delete;
  AnomalyGuard& operator=(const AnomalyGuard&) = delete;

 private:
  class Watcher;
  std::unique_ptr<Watcher> watcher_;
};

}  // namespace twingrad
