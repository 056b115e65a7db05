// An optimized trace with its kernels and its memory plan, ready to replay.
#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "twingrad/autograd/compile/run/memory_plan.h"
#include "twingrad/autograd/compile/run/pool.h"
#include "twingrad/autograd/compile/trace.h"
#include "twingrad/core/runtime/scratch.h"
#include "twingrad/kernels/fused.h"

namespace twingrad::detail::compiler {

/// The memory of one replay. All the programs of a function share it, so it grows to the largest.
struct Workspace {
  std::int64_t bytes() const;

  Array arena;
  ScratchStack scratch;
};

class Program {
 public:
  explicit Program(Trace trace);
  ~Program();

  const Trace& trace() const { return trace_; }
  std::int64_t arena_bytes() const { return plan_.arena_bytes; }

  /// The results are on no tape. Any number of threads may call this, each with its own workspace.
  std::vector<Value> run(const std::vector<Value>& arguments, Workspace& workspace) const;

 private:
  class Frame;

  Trace trace_;
  MemoryPlan plan_;
  std::vector<std::shared_ptr<const FusedKernel>> groups_;  // For each statement, or null.
  mutable Pool<Frame> frames_;
  /// A user's kernel keeps its saved state in one place, and so does an optimizer.
  bool takes_turns_ = false;
  mutable std::mutex turn_;
};

}  // namespace twingrad::detail::compiler
