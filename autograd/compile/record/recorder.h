// A recording runs the function eagerly in a sandbox, and notes what it does. Its effects are then
// taken back, so the first call too gets its results from a replay, and a refusal changes nothing.
#pragma once

#include <optional>
#include <vector>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/compile/record/assumptions.h"
#include "twingrad/autograd/compile/record/sandbox.h"
#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

struct Recording {
  Trace trace;
  Assumptions assumptions;
  Outcome outcome;
  /// Whether its effects stand, and `outcome.results` are the call's.
  bool is_committed = false;
};

/// A function that leaves a tensor of its own behind, as a lazy set-up does, has done what cannot
/// be taken back. With `commit_leaks`, the rest of what it did then stands too.
Recording record(const FlatFunction& f, const std::vector<Value>& arguments,
                 bool commit_leaks = false);

}  // namespace twingrad::detail::compiler
