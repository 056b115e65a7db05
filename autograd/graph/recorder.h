// Records a function as equations, by running it once on an example of each argument. The tape,
// rules and modules work as they always do, and so do the observers around it.
#pragma once

#include <optional>
#include <vector>

#include "twingrad/autograd/function.h"
#include "twingrad/autograd/graph/equations.h"

namespace twingrad::detail {

enum class Recording {
  /// What depends on the arguments. Everything else is computed once, and becomes a constant.
  kDependents,
  /// The same for a pass over the tape, which can as well be repeated as recorded. So it refuses a
  /// user's backward or jvp that would run as ordinary ops.
  kPass,
  /// The same without computing what varies, so it refuses a custom kernel too. No observer may be
  /// looking.
  kDryPass,
  /// Also each random op, so that each run draws afresh.
  kSamples,
  /// Every op, so that each run reads the captured tensors afresh.
  kEverything,
};

/// `f` gets a copy of each example, which requires gradients if that does. Throws
/// `ErrorCode::kNotCompilable` if `f` does something that the equations would not repeat.
Equations record(const Function& f, const std::vector<Tensor>& examples, Recording recording);

/// Empty where `record` would throw that, and for `kDryPass` while something else needs the values.
std::optional<Equations> try_record(const Function& f, const std::vector<Tensor>& examples,
                                    Recording recording);

/// Refuses arguments that depend on something for which the function takes a gradient.
void require_independent(const Equations& equations, const std::vector<Tensor>& arguments);

}  // namespace twingrad::detail
