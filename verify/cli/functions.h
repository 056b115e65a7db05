// What a program can call: every row of the op table, and three functions of the tape itself.
#pragma once

#include <string>
#include <vector>

#include "twingrad/autograd/op/op.h"

namespace twingrad::cli {

/// `detach`, `grad` and `jvp`.
std::span<const detail::Op> tape_functions();

/// Null if there is no such function.
const detail::Op* find_function(std::string_view name);
/// The rest of an error about an unknown function, with the nearest name.
std::string unknown_function(const std::string& name);

}  // namespace twingrad::cli
