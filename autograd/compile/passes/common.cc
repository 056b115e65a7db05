#include <algorithm>

#include "twingrad/autograd/compile/passes/passes.h"
#include "twingrad/autograd/compile/passes/rewrite.h"

namespace twingrad::detail::compiler {
namespace {

// The op, its inputs, and the count of effects so far if those could change an input.
using Key = std::tuple<const Op*, std::vector<View>, std::size_t>;

// Shapes and dtypes are compared on the outputs.
bool same_attrs(const Attrs& a, const Attrs& b) {
  const auto same_window = [](const Window& v, const Window& w) {
    return v.dim == w.dim && v.start == w.start && v.length == w.length && v.step == w.step;
  };
  return a.dim == b.dim && a.size == b.size && a.dims == b.dims && a.exclusive == b.exclusive &&
         a.reverse == b.reverse && a.object == b.object &&
         std::equal(a.windows.begin(), a.windows.end(), b.windows.begin(), b.windows.end(),
                    same_window);
}

bool can_stand_for(const Statement& earlier, const Statement& later, const Trace& trace) {
  const auto can_replace = [&](const View& kept, const View& dropped) {
    if (!dropped.defined()) return true;
    return kept.defined() && kept.shape == dropped.shape &&
           trace[kept].dtype == trace[dropped].dtype &&
           trace[kept].device == trace[dropped].device && trace[kept].is_steady() &&
           trace[dropped].is_replaceable();
  };
  return same_attrs(earlier.attrs, later.attrs) &&
         std::equal(earlier.outputs.begin(), earlier.outputs.end(), later.outputs.begin(),
                    later.outputs.end(), can_replace);
}

Key key_of(const Statement& s, std::size_t effects, const Trace& trace) {
  std::vector<View> inputs = s.inputs;
  if ((s.is(op<"add">()) || s.is(op<"mul">())) && inputs[0].buffer > inputs[1].buffer)
    std::swap(inputs[0], inputs[1]);
  const bool is_steady = std::all_of(inputs.begin(), inputs.end(), [&](const View& x) {
    return !x.defined() || trace[x].is_steady();
  });
  return {s.op, std::move(inputs), is_steady ? 0 : effects + 1};
}

}  // namespace

void merge_common_subexpressions(Trace& trace) {
  // Only the latest few statements with one key are tried, which keeps the pass linear.
  constexpr std::size_t kMostTried = 8;
  Renames renames;
  absl::flat_hash_map<Key, SmallVector<std::size_t, 1>> seen;
  seen.reserve(trace.statements.size());
  std::size_t effects = 0;
  for (Statement& s : take_statements(trace)) {
    renames.apply(s);
    if (s.is_effect()) ++effects;
    if (s.is_pure()) {
      auto& alike = seen[key_of(s, effects, trace)];
      const auto* const twin = std::find_if(alike.begin(), alike.end(), [&](std::size_t i) {
        return can_stand_for(trace.statements[i], s, trace);
      });
      if (twin != alike.end()) {
        for (std::size_t k = 0; k < s.outputs.size(); ++k) {
          if (s.outputs[k].defined()) renames.add(s.outputs[k], trace.statements[*twin].outputs[k]);
        }
        continue;
      }
      if (alike.size() == kMostTried) alike.erase(0);
      alike.push_back(trace.statements.size());
    }
    trace.statements.push_back(std::move(s));
  }
}

}  // namespace twingrad::detail::compiler
