// Chooses the GPU on which a kernel runs.
#pragma once

#include "twingrad/core/device.h"

namespace twingrad::detail::gpu {

/// Directs the calling thread's work to one GPU, and gives the host its own choice back afterwards.
class Scope {
 public:
  explicit Scope(int index);
  ~Scope();
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

  /// Of the innermost one.
  static Device device();

 private:
  int outer_;
  int selected_before_;
};

}  // namespace twingrad::detail::gpu
