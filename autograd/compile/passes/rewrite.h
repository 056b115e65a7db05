// What the passes share that walk through a trace and drop or replace statements.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "twingrad/autograd/compile/trace.h"

namespace twingrad::detail::compiler {

/// Sends the readers of some buffers to others.
class Renames {
 public:
  /// `source` is contiguous, and has the elements of the whole buffer `dropped`.
  void add(const View& dropped, const View& source) {
    to_[dropped.buffer] = {source.buffer, source.offset};
  }

  void apply(Statement& statement) const {
    for (View& x : statement.inputs) {
      const auto found = to_.find(x.buffer);
      if (found == to_.end()) continue;
      x.buffer = found->second.first;
      x.offset += found->second.second;
    }
  }

 private:
  HashMap<BufferId, std::pair<BufferId, std::int64_t>> to_;
};

/// Shows `keeps` each statement in order, to change if it likes, with the position that it gets if
/// it stays. The earlier ones that stayed are at theirs already.
template <class Keeps>
void filter_statements(Trace& trace, const Keeps& keeps) {
  std::size_t kept = 0;
  for (Statement& s : trace.statements) {
    if (!keeps(s, kept)) continue;
    if (Statement& place = trace.statements[kept++]; &place != &s) place = std::move(s);
  }
  trace.statements.resize(kept);
}

/// Whether something holds for all the views that are there.
template <class Predicate>
bool all_defined(const std::vector<View>& views, const Predicate& holds) {
  return std::all_of(views.begin(), views.end(),
                     [&](const View& v) { return !v.defined() || holds(v); });
}

/// Takes the statements out of a trace, which has room for as many again.
inline std::vector<Statement> take_statements(Trace& trace) {
  std::vector<Statement> statements = std::exchange(trace.statements, {});
  trace.statements.reserve(statements.size());
  return statements;
}

/// A statement that broadcasts `source` into `target`, in place of `old`.
inline Statement copy_statement(const Statement& old, View source, View target) {
  return {.op = &op<"cast">(),
          .inputs = {std::move(source)},
          .outputs = {std::move(target)},
          .call = old.call};
}

/// For a walk from the last statement to the first: which buffers the statements that stay read.
class Liveness {
 public:
  explicit Liveness(const Trace& trace) : trace_(trace), is_read_(trace.buffers.size()) {}

  bool is_read(std::size_t buffer) const { return is_read_[buffer]; }
  bool needs_outputs_of(const Statement& s) const {
    return std::any_of(s.outputs.begin(), s.outputs.end(), [this](const View& y) {
      return y.defined() && (is_read_[y.buffer] || !trace_[y].is_replaceable());
    });
  }
  void keep(const Statement& s) {
    for (const View& x : s.inputs) {
      if (x.defined()) is_read_[x.buffer] = true;
    }
  }

 private:
  const Trace& trace_;
  std::vector<bool> is_read_;
};

}  // namespace twingrad::detail::compiler
