// The passes of `optimize`. Each takes time about linear in the trace, and leaves one that does the
// same. Only `choose_twins` and `fuse` may change how a result is rounded.
#pragma once

#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

/// Drops the statements whose results nothing needs. Checks and random draws stay.
void remove_dead_code(Trace& trace);

/// Runs the statements whose inputs are all constant, up to a few MB of results. A filled array
/// stays one number.
void fold_constants(Trace& trace);

/// Applies the identities that hold for every value, NaN, inf and -0 too: x 1, x / 1, x - 0, -(-x),
/// a + (-b), a - (-b), and a copy of what nothing changes. So x 0, x + 0 and x - x all stay.
void simplify_algebra(Trace& trace);

/// Computes only once what several statements compute from the same values.
void merge_common_subexpressions(Trace& trace);

/// Replaces a backward kernel by its composite where that is cheaper, because the trace computes
/// its costly parts anyway. Returns whether it replaced any.
bool choose_twins(Trace& trace);

/// Moves the checks and groupings of indices from outside, and what follows from them alone, into
/// the prelude.
void hoist_index_work(Trace& trace);

/// Gathers the statements that can share a pass over their rows into groups; see kernels/fused.h.
void fuse(Trace& trace);

void optimize(Trace& trace);

}  // namespace twingrad::detail::compiler
