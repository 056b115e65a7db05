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
  /// `source` is dense, and has the elements of the whole buffer `dropped`.
  void add(const View& dropped, const View& source) { to_[dropped.buffer] = source.buffer; }

  void apply(Statement& statement) const {
    for (View& x : statement.inputs) {
      if (const auto found = to_.find(x.buffer); found != to_.end()) x.buffer = found->second;
    }
  }

 private:
  HashMap<BufferId, BufferId> to_;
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
bool all_defined(const Views& views, const Predicate& holds) {
  return std::all_of(views.begin(), views.end(),
                     [&](const View& v) { return !v.defined() || holds(v); });
}

/// Takes the statements out of a trace, which has room for as many again.
inline std::vector<Statement> take_statements(Trace& trace) {
  std::vector<Statement> statements = std::exchange(trace.statements, {});
  trace.statements.reserve(statements.size());
  return statements;
}

/// A statement that broadcasts `source` into `target`.
inline Statement copy_statement(View source, View target) {
  return {&op<"cast">(), {source}, {target}};
}

/// For a walk from the last statement to the first: which buffers the statements that stay read.
class Liveness {
 public:
  explicit Liveness(const Trace& trace) : trace_(trace), is_read_(trace.buffers.size()) {}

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
