#pragma once

#include <cstdint>

#include "twingrad/autograd/modes.h"

namespace twingrad::detail {

class Capture;
class Observer;
struct Op;

struct ThreadState {
  bool grad_enabled = true;
  Backward path = Backward::kKernel;
  /// The sequence number of the last node that this thread made.
  std::uint64_t clock = 0;
  Observer* observer = nullptr;
  /// Set while `compile` records a function, or checks a replay.
  Capture* capture = nullptr;
  /// Whether fused ops take their values from their composites, to show their intermediates.
  bool unfused = false;
  /// The op whose backward rule is running, if any.
  const Op* rule = nullptr;
  /// Set when user code takes a value off the tape. See custom_op.cc.
  bool escaped = false;
};

inline constinit thread_local ThreadState thread_state;

}  // namespace twingrad::detail
