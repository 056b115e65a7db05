#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {

void shrink_uniform_arrays(Trace& trace) {
  HashMap<BufferId, View> elements;  // The one number in all of a buffer.
  const auto is_one_number = [](const View& x) {
    return x->offset == 0 && x->distinct_elements() == 1;
  };
  for (Statement& s : take_statements(trace)) {
    for (View& x : s.inputs) {
      if (const auto found = elements.find(x.buffer); found != elements.end() && s.is_elementwise())
        x = found->second;
    }
    const View y = s.output();
    const bool is_uniform = s.is_elementwise() && s.outputs.size() == 1 && y->numel() > 1 &&
                            all_defined(s.inputs, is_one_number);
    if (is_uniform) {
      for (View& x : s.inputs) x.geometry = &kFirstElement;
      s.outputs[0] = elements[y.buffer] =
          trace.add({.dtype = trace[y].dtype, .device = trace[y].device});
    }
    trace.statements.push_back(std::move(s));
    if (is_uniform) trace.statements.push_back(copy_statement(elements[y.buffer], y));
  }
}

}  // namespace twingrad::detail::compiler
