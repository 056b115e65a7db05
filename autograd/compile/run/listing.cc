#include "twingrad/autograd/compile/run/listing.h"

#include <algorithm>

#include "absl/strings/str_join.h"

namespace twingrad::detail::compiler {
namespace {

std::int64_t bytes_moved(const Statement& s, const Trace& trace) {
  std::int64_t bytes = 0;
  for (const View& x : s.inputs) bytes += x.defined() && trace[x].is_weak() ? 0 : trace.bytes_of(x);
  for (const View& y : s.outputs) bytes += trace.bytes_of(y);
  return s.kind == Statement::kAssign ? 0 : bytes;
}

// "sin, mul x2, sum", in the order in which each first appears.
std::string ops_in(const FusedGroup& group) {
  std::vector<std::pair<std::string_view, int>> counts;
  for (const FusedStep& step : group.steps) {
    const auto found = std::find_if(counts.begin(), counts.end(),
                                    [&](const auto& entry) { return entry.first == step.op; });
    ++(found != counts.end() ? *found : counts.emplace_back(step.op, 0)).second;
  }
  return absl::StrJoin(counts, ", ", [](std::string* out, const auto& entry) {
    *out += text(entry.first, entry.second > 1 ? text(" x", entry.second) : "");
  });
}

std::string description(const Statement& s) {
  switch (s.kind) {
    case Statement::kFused: {
      const auto& group = s.attrs.payload.as<FusedGroup>();
      return text("group over ", group.rows, group.rows == 1 ? " row: " : " rows: ", ops_in(group));
    }
    case Statement::kKernel:
      return text("kernel ", s.op->name, " to ", s.output().shape);
    case Statement::kWrite:
      return text("kernel ", s.op->name, " in place, over ", s.output().shape);
    case Statement::kCustom:
      return text("custom kernel ", s.op->name);
    case Statement::kAccumulate:
      return "adds to a gradient";
    case Statement::kAssign:
      return s.inputs[0].defined() ? "sets a gradient" : "clears a gradient";
    case Statement::kHost:
      break;
  }
  return text(s.call != nullptr ? s.call : "a change of mode or of requires_grad", " on the host");
}

}  // namespace

Traffic::Traffic(const Trace& trace) {
  for (std::size_t i = trace.prelude; i < trace.statements.size(); ++i) {
    ++statements;
    bytes += bytes_moved(trace.statements[i], trace);
  }
}

std::string listing(const Program& program, const Traffic& recorded) {
  const Trace& trace = program.trace();
  std::string lines;
  for (std::size_t i = 0; i < trace.statements.size(); ++i) {
    const Statement& s = trace.statements[i];
    const std::int64_t bytes = bytes_moved(s, trace);
    lines += text(description(s), i < trace.prelude ? ", if the indices have changed" : "",
                  bytes > 0 ? text(" (", bytes, " bytes)") : "", "\n");
  }
  const auto line = [](const char* title, const Traffic& t) {
    return text(title, t.statements, t.statements == 1 ? " step moves " : " steps move ", t.bytes,
                " bytes\n");
  };
  return text(lines, line("as recorded: ", recorded), line("as compiled: ", Traffic(trace)),
              "intermediates share ", program.arena_bytes(), " bytes\n");
}

}  // namespace twingrad::detail::compiler
