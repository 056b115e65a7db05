#include <algorithm>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"
#include "twingrad/autograd/dispatch.h"

namespace twingrad::detail::compiler {
namespace {

template <class Predicate>
bool all_defined(const std::vector<View>& views, const Predicate& holds) {
  return std::all_of(views.begin(), views.end(),
                     [&](const View& v) { return !v.defined() || holds(v); });
}

// The outputs as constants; with `one_element`, only the first element of each.
std::vector<View> evaluated(const Statement& s, bool one_element, Trace& trace) {
  SmallVector<Array, 6> in;
  SmallVector<Array, 3> out;
  for (const View& x : s.inputs) {
    in.push_back(!x.defined() ? Array()
                              : trace.array_for(one_element ? View{x.buffer, x.offset} : x));
  }
  for (const View& y : s.outputs) {
    out.push_back(!y.defined() ? Array()
                               : Array::empty(one_element ? Shape() : y.shape, trace[y].dtype,
                                              trace[y].device));
  }
  kernel_on(trace[s.output()].device, *s.op).run(borrow_all(in), borrow_all(out), s.attrs);
  std::vector<View> constants;
  for (const Array& y : out) constants.push_back(y.defined() ? trace.add_constant(y) : View());
  return constants;
}

}  // namespace

void fold_constants(Trace& trace) {
  Renames renames;
  absl::flat_hash_map<BufferId, BufferId> fillings;  // The one number in all of a buffer.
  const auto is_constant = [&](const View& x) { return trace[x].source == Buffer::kConstant; };
  const auto is_one_number = [](const View& x) { return x.distinct_elements() == 1; };
  const auto is_replaceable = [&](const View& y) { return trace[y].is_replaceable(); };

  for (Statement& s : take_statements(trace)) {
    renames.apply(s);
    for (View& x : s.inputs) {
      const auto filling = fillings.find(x.buffer);
      if (filling == fillings.end() || !s.is_elementwise()) continue;
      x = {filling->second, 0, x.shape, x.strides};
      std::fill(x.strides.begin(), x.strides.end(), 0);
    }
    const bool is_known =
        s.is_pure() && all_defined(s.inputs, is_constant) &&
        std::any_of(s.outputs.begin(), s.outputs.end(), std::mem_fn(&View::defined));
    const bool fills = is_known && s.is_elementwise() && s.output().numel() > 0 &&
                       all_defined(s.inputs, is_one_number);
    if (!fills && !(is_known && all_defined(s.outputs, is_replaceable))) {
      trace.statements.push_back(std::move(s));
      continue;
    }
    const std::vector<View> constants = evaluated(s, fills, trace);
    for (std::size_t k = 0; k < constants.size(); ++k) {
      const View& y = s.outputs[k];
      if (!y.defined()) continue;
      if (is_replaceable(y) && y.numel() == constants[k].numel()) {
        renames.add(y, constants[k]);
        continue;
      }
      if (trace[y].is_steady()) fillings[y.buffer] = constants[k].buffer;
      trace.statements.push_back(copy_statement(s, constants[k], y));
    }
  }
}

}  // namespace twingrad::detail::compiler
