#pragma once

#include <cstdint>

#include "twingrad/autograd/modes.h"

namespace twingrad::detail {

class Observer;

struct ThreadState {
  bool grad_enabled = true;
  Backward path = Backward::kKernel;
  /// The sequence number of the last node that this thread made.
  std::uint64_t clock = 0;
  Observer* observer = nullptr;
};

inline constinit thread_local ThreadState thread_state;

}  // namespace twingrad::detail
