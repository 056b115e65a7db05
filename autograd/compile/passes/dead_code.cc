#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {

void remove_dead_code(Trace& trace) {
  Liveness live(trace);
  std::vector<bool> stays(trace.statements.size());
  for (std::size_t i = stays.size(); i-- > 0;) {
    const Statement& s = trace.statements[i];
    stays[i] = trace.may_refuse(s) || live.needs_outputs_of(s);
    if (stays[i]) live.keep(s);
  }
  filter_statements(trace, [&](const Statement& s, std::size_t) -> bool {
    return stays[&s - trace.statements.data()];
  });
}

}  // namespace twingrad::detail::compiler
