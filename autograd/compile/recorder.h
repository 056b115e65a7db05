// A recording runs the function eagerly, notes what it does, and then takes back all its effects.
// So every call gets its results from a replay, and one that is refused has changed nothing.
#pragma once

#include <vector>

#include "twingrad/autograd/compile/assumptions.h"
#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/compile/snapshot.h"
#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

struct Recording {
  Trace trace;
  Assumptions assumptions;
  Journal journal;
  /// Whether the function left a tensor of its own making behind, as a lazy set-up does.
  bool leaks = false;
  /// If asked for: the results, then what the journal's arrays held at the end, then the gradient
  /// of each of the trace's leaves. Some may be undefined.
  std::vector<Array> outcome;
};

Recording record(const FlatFunction& f, const std::vector<Value>& arguments,
                 bool keep_outcome = false);

}  // namespace twingrad::detail::compiler
