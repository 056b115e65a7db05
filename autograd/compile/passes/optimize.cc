#include "twingrad/autograd/compile/passes/passes.h"

namespace twingrad::detail::compiler {

void optimize(Trace& trace) {
  // The composites that `choose_twins` brings in need the same cleaning.
  for (const auto next : {choose_twins, hoist_index_work}) {
    for (const auto clean :
         {fold_constants, simplify_algebra, merge_common_subexpressions, remove_dead_code}) {
      clean(trace);
    }
    next(trace);
  }
  fuse(trace);
}

}  // namespace twingrad::detail::compiler
