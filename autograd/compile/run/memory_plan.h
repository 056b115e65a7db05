// Where each computed buffer lives during a replay.
#pragma once

#include <cstdint>
#include <vector>

#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

struct MemoryPlan {
  explicit MemoryPlan(const Trace& trace);

  /// Buffers share one arena, in which no two that are needed at the same time overlap.
  struct Slot {
    BufferId buffer;
    std::int64_t offset;
  };
  std::vector<Slot> slots;
  std::int64_t arena_bytes = 0;

  /// The prelude's outputs, which last from call to call.
  std::vector<BufferId> kept;

  /// For each statement: the buffers that get new arrays before it, because they escape or are on
  /// another device; and those of them that nothing needs after it.
  struct Turnover {
    SmallVector<BufferId, 2> made;
    SmallVector<BufferId, 2> dropped;
  };
  std::vector<Turnover> turnovers;
};

}  // namespace twingrad::detail::compiler
