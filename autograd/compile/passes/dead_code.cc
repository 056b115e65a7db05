#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {

void remove_dead_code(Trace& trace) {
  Liveness live(trace);
  std::vector<bool> stays(trace.statements.size());
  for (std::size_t i = stays.size(); i-- > 0;) {
    const Statement& s = trace.statements[i];
    stays[i] = !s.is_pure() || trace.may_refuse(s) || live.needs_outputs_of(s);
    if (stays[i]) live.keep(s);
  }
  filter_statements(trace, [&](const Statement& s, std::size_t) -> bool {
    return stays[&s - trace.statements.data()];
  });
  for (std::size_t id = 0; id < trace.buffers.size(); ++id) {
    Buffer& buffer = trace.buffers[id];
    const bool is_large_constant =
        buffer.source == Buffer::kConstant && buffer.array.defined() && buffer.array.rank() > 0;
    if (is_large_constant && !live.is_read(id)) buffer.array = Array();
  }
}

}  // namespace twingrad::detail::compiler
