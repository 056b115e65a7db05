// The ways in which a statement can be a step of a fused group. This is where sizes and strides
// come in; the grouping itself only asks whether two forms have the same rows.
#pragma once

#include <optional>
#include <vector>

#include "twingrad/autograd/compile/trace.h"
#include "twingrad/kernels/fused.h"

namespace twingrad::detail::compiler {

struct Form {
  /// Whether this can take all that it reads of `buffer` from the tiles of `maker`.
  bool follows(const Form& maker, BufferId buffer) const;

  /// Its arrays are the trace's buffers.
  FusedStep step;
  std::int64_t rows = 0;
  /// Of each output. Only a total has other rows than the step.
  std::int64_t output_rows = 0;
  std::int64_t output_width = 0;
  /// Where a statement has the choice: how many of its dims number the rows.
  std::int64_t split = 0;
  /// How many rows of the statement's own make one of these.
  std::int64_t parts = 1;
};

using FormList = SmallVector<Form, 1>;

/// The most natural one first. A statement with none runs as its own kernel.
FormList forms_of(const Statement& statement, const Trace& trace);

/// The same work in fewer and wider rows, if there can be that many.
std::optional<Form> coarsened(Form form, std::int64_t rows);

/// Gives a form the sizes that its statement has now. Returns false if they do not allow it.
bool refit(Form& form, const Statement& statement, const Trace& trace);

}  // namespace twingrad::detail::compiler
