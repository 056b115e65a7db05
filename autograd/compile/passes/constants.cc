#include <algorithm>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"
#include "twingrad/autograd/op/dispatch.h"

namespace twingrad::detail::compiler {
namespace {

// Constants stay in memory, where the intermediates of a replay would not.
constexpr std::int64_t kMostFoldedBytes = 4 << 20;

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
  std::int64_t room = kMostFoldedBytes;
  HashMap<BufferId, BufferId> fillings;  // The one number in all of a buffer.
  const auto is_constant = [&](const View& x) { return trace[x].source == Buffer::kConstant; };
  const auto is_one_number = [](const View& x) { return x.distinct_elements() == 1; };
  const auto is_replaceable = [&](const View& y) { return trace[y].is_replaceable(); };

  filter_statements(trace, [&](Statement& s, std::size_t /*position*/) {
    renames.apply(s);
    for (View& x : s.inputs) {
      const auto filling = s.is_elementwise() ? fillings.find(x.buffer) : fillings.end();
      if (filling == fillings.end()) continue;
      x.buffer = filling->second;
      x.offset = 0;
      std::fill(x.strides.begin(), x.strides.end(), 0);
    }
    if (!s.is_pure() || !all_defined(s.inputs, is_constant)) return true;
    const bool fills = s.is_elementwise() && s.outputs.size() == 1 && s.output().numel() > 0 &&
                       all_defined(s.inputs, is_one_number);
    std::int64_t bytes = 0;
    for (const View& y : s.outputs) bytes += fills ? 0 : trace.bytes_of(y);
    if (!fills && (bytes > room || !all_defined(s.outputs, is_replaceable))) return true;
    room -= bytes;

    const std::vector<View> constants = evaluated(s, fills, trace);
    if (const View y = s.output(); fills && (y.numel() > 1 || !is_replaceable(y))) {
      if (trace[y].is_steady()) fillings[y.buffer] = constants[0].buffer;
      s = copy_statement(s, constants[0], y);
      return true;
    }
    for (std::size_t k = 0; k < constants.size(); ++k) {
      if (constants[k].defined()) renames.add(s.outputs[k], constants[k]);
    }
    return false;
  });
}

}  // namespace twingrad::detail::compiler
