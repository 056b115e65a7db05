#include <algorithm>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {

void remove_dead_code(Trace& trace) {
  std::vector<bool> is_read(trace.buffers.size());
  const auto is_needed = [&](const View& y) {
    return y.defined() && (is_read[y.buffer] || !trace[y].is_replaceable());
  };
  std::vector<bool> stays(trace.statements.size());
  for (std::size_t i = stays.size(); i-- > 0;) {
    const Statement& s = trace.statements[i];
    stays[i] = !s.is_pure() || trace.may_refuse(s) ||
               std::any_of(s.outputs.begin(), s.outputs.end(), is_needed);
    for (const View& x : s.inputs) {
      if (stays[i] && x.defined()) is_read[x.buffer] = true;
    }
  }
  filter_statements(trace, [&](const Statement& s, std::size_t) -> bool {
    return stays[&s - trace.statements.data()];
  });
  for (std::size_t id = 0; id < is_read.size(); ++id) {
    Buffer& buffer = trace.buffers[id];
    const bool is_large_constant =
        buffer.source == Buffer::kConstant && buffer.array.defined() && buffer.array.rank() > 0;
    if (is_large_constant && !is_read[id]) buffer.array = Array();
  }
}

}  // namespace twingrad::detail::compiler
