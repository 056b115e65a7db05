#include "twingrad/autograd/compile/passes/passes.h"

namespace twingrad::detail::compiler {
namespace {

void clean(Trace& trace) {
  fold_constants(trace);
  simplify_algebra(trace);
  merge_common_subexpressions(trace);
  remove_dead_code(trace);
}

}  // namespace

void optimize(Trace& trace) {
  clean(trace);
  if (choose_twins(trace)) clean(trace);
  hoist_index_work(trace);
  fuse(trace);
}

}  // namespace twingrad::detail::compiler
