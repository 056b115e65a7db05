// The twin check of `compile`: a compiled program against the function that it was recorded from.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "twingrad/autograd/compile/compile.h"
#include "twingrad/autograd/compile/run/program.h"

namespace twingrad::detail::compiler {

/// Runs `f` and the program from the same state, and compares their results, the tensors that they
/// write to and the gradients that they leave. Says how the first of those differs by more than
/// rounding explains, if any does. Both runs are taken back.
std::optional<std::string> difference_from_eager(const Program& program, const FlatFunction& f,
                                                 const std::vector<Value>& arguments,
                                                 Workspace& workspace);

}  // namespace twingrad::detail::compiler
